"""Batch norm with the batch's own statistics: 128 images, 256 channels, 56 by 56. One program takes one channel."""

import torch
import triton
import triton.language as tl


@triton.jit
def batch_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, batch, channels, pixels, eps, BLOCK: tl.constexpr):
    channel = tl.program_id(0).to(tl.int64)
    count = batch * pixels
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        offsets = (index // pixels * channels + channel) * pixels + index % pixels
        sums += tl.load(x_ptr + offsets, mask=index < count, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / count
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        offsets = (index // pixels * channels + channel) * pixels + index % pixels
        x = tl.load(x_ptr + offsets, mask=index < count, other=0.0).to(tl.float32)
        centred = tl.where(index < count, x - mean, 0.0)
        squares += centred * centred
    scale = tl.load(weight_ptr + channel).to(tl.float32) / tl.sqrt(tl.sum(squares, axis=0) / count + eps)
    bias = tl.load(bias_ptr + channel).to(tl.float32)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        offsets = (index // pixels * channels + channel) * pixels + index % pixels
        x = tl.load(x_ptr + offsets, mask=index < count, other=0.0).to(tl.float32)
        tl.store(out_ptr + offsets, (x - mean) * scale + bias, mask=index < count)


def batch_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
    batch, channels, pixels = x.shape
    out = torch.empty_like(x)
    batch_norm_kernel[(channels,)](x, weight, bias, out, batch, channels, pixels, 1e-5, BLOCK=2048)
    return out


def reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    variance, mean = torch.var_mean(x, dim=(0, 2), correction=0, keepdim=True)
    return (x - mean) * (variance + 1e-5).rsqrt() * weight[:, None] + bias[:, None]


def get_inputs() -> list[object]:
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in [(128, 256, 56 * 56), (256,), (256,)]]
