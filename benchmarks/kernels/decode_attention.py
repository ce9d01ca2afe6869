"""Attention for one new token: 2 sequences with 8,192 cached tokens, 32 heads of 128. One program takes one head."""

import torch
import triton
import triton.language as tl


@triton.jit
def decode_attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, seq_len, scale, HEAD_DIM: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(0).to(tl.int64)
    dims = tl.arange(0, HEAD_DIM)
    q = tl.load(q_ptr + head * HEAD_DIM + dims).to(tl.float32) * scale
    peak = float("-inf")
    total = 0.0
    out = tl.zeros([HEAD_DIM], tl.float32)
    for start in range(0, seq_len, BLOCK):
        tokens = start + tl.arange(0, BLOCK)
        mask = tokens < seq_len
        offsets = (head * seq_len + tokens[:, None]) * HEAD_DIM + dims[None, :]
        k = tl.load(k_ptr + offsets, mask=mask[:, None], other=0.0).to(tl.float32)
        v = tl.load(v_ptr + offsets, mask=mask[:, None], other=0.0).to(tl.float32)
        scores = tl.where(mask, tl.sum(k * q[None, :], axis=1), float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=0))
        weights = tl.exp(scores - new_peak)
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=0)
        out = out * decay + tl.sum(weights[:, None] * v, axis=0)
        peak = new_peak
    tl.store(out_ptr + head * HEAD_DIM + dims, out / total)


def decode_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, seq_len, head_dim = k.shape
    out = torch.empty_like(q)
    decode_attention_kernel[(batch * heads,)](q, k, v, out, seq_len, head_dim**-0.5, HEAD_DIM=head_dim, BLOCK=64)
    return out


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v)[:, :, 0]


def get_inputs() -> list[object]:
    return [torch.randn(2, 32, *tokens, 128, dtype=torch.bfloat16) for tokens in [(), (8192,), (8192,)]]
