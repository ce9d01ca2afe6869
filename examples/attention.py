"""Causal flash attention, forward: one sequence of 4,096 tokens, 32 heads of 128."""

import torch
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    seq_len,
    scale,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    tile = tl.program_id(0)
    head = tl.program_id(1).to(tl.int64) * seq_len * HEAD_DIM
    rows = tile * BLOCK_M + tl.arange(0, BLOCK_M)
    dims = tl.arange(0, HEAD_DIM)
    q = tl.load(q_ptr + head + rows[:, None] * HEAD_DIM + dims[None, :], mask=rows[:, None] < seq_len, other=0.0)
    peak = tl.full([BLOCK_M], float("-inf"), tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    out = tl.zeros([BLOCK_M, HEAD_DIM], tl.float32)
    for start in range(0, (tile + 1) * BLOCK_M, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        offsets = head + cols[:, None] * HEAD_DIM + dims[None, :]
        k = tl.load(k_ptr + offsets, mask=cols[:, None] < seq_len, other=0.0)
        v = tl.load(v_ptr + offsets, mask=cols[:, None] < seq_len, other=0.0)
        scores = tl.where(rows[:, None] >= cols[None, :], tl.dot(q, tl.trans(k)) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, axis=1)
        out = out * decay[:, None] + tl.dot(weights.to(v.dtype), v)
        peak = new_peak
    out_ptrs = out_ptr + head + rows[:, None] * HEAD_DIM + dims[None, :]
    tl.store(out_ptrs, out / total[:, None], mask=rows[:, None] < seq_len)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, seq_len, head_dim = q.shape
    out = torch.empty_like(q)
    block_m = 64
    block_n = 64
    grid = (triton.cdiv(seq_len, block_m), batch * heads)
    attention_kernel[grid](q, k, v, out, seq_len, head_dim**-0.5, HEAD_DIM=head_dim, BLOCK_M=block_m, BLOCK_N=block_n)
    return out


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def get_inputs() -> list[object]:
    return [torch.randn(1, 32, 4096, 128, dtype=torch.bfloat16) for _ in range(3)]
