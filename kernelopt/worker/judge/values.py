"""The values on which a change of tile size shows, although random ones hide it."""

from collections.abc import Callable
from typing import Any

import torch

from kernelopt.worker.tensors import tensors_in

PADDING = "-inf padding"
TIES = "ties"


def main_input(arguments: Any) -> torch.Tensor | None:
    """The largest float tensor among the arguments."""
    floats = (each for each in tensors_in(arguments) if each.is_floating_point() and each.element_size() > 1)
    return max((each for each in floats if each.dim()), key=lambda each: each.numel(), default=None)


def _pad(tensor: torch.Tensor) -> None:
    """Rows start with -inf for a half, a quarter, an eighth... An online softmax fails once that fills a whole tile."""
    width, device = tensor.shape[-1], tensor.device
    rows = torch.arange(tensor.shape[:-1].numel(), device=device).view(*tensor.shape[:-1], 1)
    lengths = width >> (1 + rows % width.bit_length())
    tensor.copy_(tensor.masked_fill(torch.arange(width, device=device) < lengths, float("-inf")))


def _tie(tensor: torch.Tensor) -> None:
    """Three small integers, so that an argmax has to choose among tiles."""
    tensor.copy_(torch.randint_like(tensor, 1, 4))


CHANGES: dict[str, Callable[[torch.Tensor], None]] = {PADDING: _pad, TIES: _tie}


def change_values(arguments: Any, kind: str) -> None:
    if (tensor := main_input(arguments)) is not None:
        CHANGES[kind](tensor.detach())
