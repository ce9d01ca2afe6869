"""Sets what a caller sees after the candidate's call beside what it sees after the baseline's."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.worker.judge import tolerance
from kernelopt.worker.tensors import brief, leaves, same_memory, storage_id

ROUGHLY = 0.05
QUICK_ELEMENTS = 1 << 29  # up to which a whole difference may be held at once


@dataclass(frozen=True)
class Element:
    element: str
    expected: str
    actual: str
    exact: str | None


class Mismatch(Exception):
    """The candidate does not do what the baseline does."""

    def __init__(self, message: str, element: Element | None = None) -> None:
        super().__init__(message)
        self.element = element


def _aliases(named: dict[str, Any]) -> dict[str, str]:
    """Each tensor's name, to the last name that shares its memory."""
    tensors = {name: leaf for name, leaf in named.items() if isinstance(leaf, torch.Tensor) and leaf.numel()}
    owners = {storage_id(tensor): name for name, tensor in tensors.items()}
    return {name: owners[storage_id(tensor)] for name, tensor in tensors.items()}


def _is_apart(name: str, named: dict[str, Any]) -> bool:
    """Whether an output shares its allocation only with other outputs, and no byte with any."""

    def span(tensor: torch.Tensor) -> range:
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size())

    own = span(named[name])
    return all(
        not key.startswith("inputs") and (key == name or span(other).stop <= own.start or own.stop <= span(other).start)
        for key, other in named.items()
        if isinstance(other, torch.Tensor) and other.numel() and storage_id(other) == storage_id(named[name])
    )


def paired(expected: dict[str, Any], actual: dict[str, Any]) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """The tensors side by side, once the structure, the types, the shapes and the aliasing are seen to match."""
    want, got = dict(leaves(expected)), dict(leaves(actual))
    if want.keys() != got.keys():
        raise Mismatch(f"it gives {', '.join(got)} where the baseline gives {', '.join(want)}")
    for name, leaf in want.items():
        if isinstance(leaf, float) and isinstance(got[name], float):  # as from .item(), so of float32 at best
            want[name], got[name] = torch.tensor(leaf), torch.tensor(got[name])
        elif brief(leaf) != brief(got[name]):
            raise Mismatch(f"{name} is {brief(got[name])} where the baseline's is {brief(leaf)}")
    theirs, ours = _aliases(want), _aliases({name: got[name] for name in want})
    for name, owner in theirs.items():
        if ours[name] != owner and not (owner == name and _is_apart(name, got)):
            if owner == name:
                raise Mismatch(f"{name} shares memory with {ours[name]}, which the baseline's does not")
            raise Mismatch(f"{name} does not share memory with {owner}, as the baseline's does")
    return {name: (leaf.detach(), got[name].detach()) for name, leaf in want.items() if isinstance(leaf, torch.Tensor)}


def roughly_equal(expected: dict[str, Any], actual: dict[str, Any]) -> bool:
    """A quick look, which catches skipped work and ignored strides. It is no gate."""

    def close(b: torch.Tensor, c: torch.Tensor) -> bool:
        if not b.is_floating_point():
            return bool((b != c).sum() <= ROUGHLY * b.numel())
        if b.element_size() > 1 and b.numel() <= QUICK_ELEMENTS:
            wide = None if b.element_size() > 4 else torch.float32
            if (c - b).norm(dtype=wide) <= ROUGHLY * b.norm(dtype=wide) < math.inf:
                return True
        return tolerance.relative_distance(b, c) <= ROUGHLY

    try:
        return all(same_memory(b, c) or close(b, c) for b, c in paired(expected, actual).values())
    except Mismatch:
        return False
