"""A residual connection and the RMS norm after it. Both results are needed."""

import helion
import helion.language as hl
import torch


@helion.kernel()
def add_rms_norm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6
) -> tuple[torch.Tensor, torch.Tensor]:
    summed, normed = torch.empty_like(x), torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        total = x[rows, :].to(torch.float32) + residual[rows, :].to(torch.float32)
        scale = torch.rsqrt((total * total).mean(dim=1, keepdim=True) + eps)
        summed[rows, :] = total.to(x.dtype)
        normed[rows, :] = (total * scale * weight[:].to(torch.float32)).to(x.dtype)
    return summed, normed


def get_inputs():
    x, residual = (torch.randn(8192, 5120, dtype=torch.bfloat16) for _ in range(2))
    return [x, residual, torch.randn(5120, dtype=torch.bfloat16)]
