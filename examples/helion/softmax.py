"""Softmax over the last axis, a row at a time."""

import helion
import helion.language as hl
import torch


@helion.kernel()
def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        values = x[rows, :].to(torch.float32)
        weights = torch.exp(values - values.amax(dim=1, keepdim=True))
        out[rows, :] = (weights / weights.sum(dim=1, keepdim=True)).to(out.dtype)
    return out


def get_inputs():
    return [torch.randn(16384, 3000, dtype=torch.float16)]
