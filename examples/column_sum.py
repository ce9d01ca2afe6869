"""Column sums, as in the gradient of a bias: 32,768 tokens by 4,096 features."""

import torch
import triton
import triton.language as tl


@triton.jit
def column_sum_kernel(x_ptr, out_ptr, n_rows, n_cols, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, n_rows, BLOCK_M):
        rows = start + tl.arange(0, BLOCK_M)
        mask = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
        total += tl.load(x_ptr + rows[:, None].to(tl.int64) * n_cols + cols[None, :], mask=mask, other=0.0)
    tl.store(out_ptr + cols, tl.sum(total, axis=0), mask=cols < n_cols)


def column_sum(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty(n_cols, dtype=torch.float32, device=x.device)
    block_m, block_n = 64, 64
    grid = (triton.cdiv(n_cols, block_n),)
    column_sum_kernel[grid](x, out, n_rows, n_cols, BLOCK_M=block_m, BLOCK_N=block_n)
    return out


def reference(x: torch.Tensor) -> torch.Tensor:
    return x.sum(dim=0, dtype=torch.float32)


def get_inputs() -> list[object]:
    return [torch.randn(32768, 4096, dtype=torch.bfloat16)]
