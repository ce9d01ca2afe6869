"""Transpose of an 8,192 by 14,336 activation matrix, tile by tile."""

import torch
import triton
import triton.language as tl

TILE = 32


@triton.jit
def transpose_kernel(x_ptr, out_ptr, n_rows, n_cols, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    mask = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    tile = tl.load(x_ptr + rows[:, None] * n_cols + cols[None, :], mask=mask)
    tl.store(out_ptr + cols[None, :] * n_rows + rows[:, None], tile, mask=mask)


def transpose(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty((n_cols, n_rows), dtype=x.dtype, device=x.device)
    grid = (triton.cdiv(n_rows, TILE), triton.cdiv(n_cols, TILE))
    transpose_kernel[grid](x, out, n_rows, n_cols, BLOCK_M=TILE, BLOCK_N=TILE)
    return out


def reference(x: torch.Tensor) -> torch.Tensor:
    return x.t().contiguous()


def get_inputs() -> list[object]:
    return [torch.randn(8192, 14336, dtype=torch.bfloat16)]
