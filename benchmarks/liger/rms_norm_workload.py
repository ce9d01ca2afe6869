"""Liger's RMSNorm, forward: 16,384 tokens, hidden size 4,096."""

import torch
from liger_kernel.ops.rms_norm import rms_norm_forward


def run(x: torch.Tensor, weight: torch.Tensor) -> object:
    return rms_norm_forward(x, weight, 1e-6, 0.0, "llama", None)[0]


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def get_inputs() -> list[object]:
    return [torch.randn(16384, 4096, dtype=torch.bfloat16), torch.randn(4096, dtype=torch.bfloat16)]
