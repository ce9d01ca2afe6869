"""The sum of each column, as in the gradient of a bias."""

import helion
import helion.language as hl
import torch


@helion.kernel()
def column_sum(x: torch.Tensor) -> torch.Tensor:
    height, width = x.shape
    out = torch.empty([width], dtype=torch.float32, device=x.device)
    for columns in hl.tile(width):
        total = hl.zeros([columns], dtype=torch.float32)
        for rows in hl.tile(height):
            total = total + x[rows, columns].to(torch.float32).sum(dim=0)
        out[columns] = total
    return out


def get_inputs():
    return [torch.randn(16384, 4096, dtype=torch.float16)]
