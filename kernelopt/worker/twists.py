"""Variations that change how a call is made, and not its arguments."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from kernelopt.worker.adapters import schedule
from kernelopt.worker.tensors import tensors_in

WEIGHTS = "a model's constant weights changed"
GRADIENT = "a gradient that is not contiguous"
SIDE_BY_SIDE = "programs side by side"


def unsettle(model: torch.nn.Module) -> None:
    """Scales of one and shifts of zero hide their own absence. The noise does not depend on a weight's name."""
    for weight in model.parameters():
        if weight.is_floating_point() and weight.numel() and weight.min() == weight.max():
            noise = torch.randint(2, 7, weight.shape, generator=torch.Generator().manual_seed(0), device="cpu") / 8
            weight.detach().add_(noise.to(weight))


def twisted(entry: Callable[..., Any], twist: str | None) -> Callable[..., Any]:
    @functools.wraps(entry, updated=())
    def with_strided_gradients(*arguments: Any) -> Any:
        output = entry(*arguments)
        for tensor in (tensor for tensor in tensors_in(output) if tensor.grad_fn):
            tensor.register_hook(lambda gradient: torch.stack([gradient, -gradient], -1)[..., 0])  # type: ignore[no-untyped-call]
        return output

    @functools.wraps(entry, updated=())
    def side_by_side(*arguments: Any) -> Any:
        with schedule.side_by_side():
            return entry(*arguments)

    return with_strided_gradients if twist == GRADIENT else side_by_side if twist == SIDE_BY_SIDE else entry
