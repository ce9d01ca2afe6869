"""A transposed copy, with a scale."""

import helion
import helion.language as hl
import torch


@helion.kernel()
def transpose(x: torch.Tensor, scale: float) -> torch.Tensor:
    height, width = x.shape
    out = torch.empty([width, height], dtype=x.dtype, device=x.device)
    for rows, columns in hl.tile([height, width]):
        out[columns, rows] = (x[rows, columns] * scale).T
    return out


def get_inputs():
    return [torch.randn(8192, 6144, dtype=torch.float16), 0.125]
