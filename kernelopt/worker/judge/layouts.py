"""The same values laid out otherwise in memory, and the changes of shape that one size for another cannot make."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from kernelopt.worker.guards import POISON
from kernelopt.worker.judge.inputs import Change
from kernelopt.worker.judge.values import main_input
from kernelopt.worker.tensors import leaves, map_leaves, storage_id, tensors_in

Axis = tuple[int, int]  # a tensor's place among the tensors, and one of its axes
MOST_SPLITS = 4


def _replacing(replace: Callable[[int, Tensor], Tensor]) -> Callable[[list[Any]], list[Any]]:
    def apply(arguments: list[Any]) -> list[Any]:
        places = itertools.count()

        def change(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            return replace(next(places), leaf.detach()).requires_grad_(leaf.requires_grad)

        return list(map_leaves(change, arguments))

    return apply


def _poisoned(like: Tensor, width: int) -> Tensor:
    shape = (*like.shape[:-1], width * like.element_size())
    return torch.full(shape, POISON, dtype=torch.uint8, device=like.device).view(like.dtype)


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor


def _sliced(tensor: Tensor) -> Tensor:
    """Of longer rows, and so neither contiguous nor aligned."""
    width = tensor.shape[-1]
    return _poisoned(tensor, width + 3)[..., 1 : 1 + width].copy_(tensor)


def _strided(tensor: Tensor) -> Tensor:
    return _poisoned(tensor, 2 * tensor.shape[-1])[..., ::2].copy_(tensor)


def layout_changes(arguments: Any) -> Iterator[list[Change]]:
    """Each layout for all tensors; then, for a baseline that follows only some strides, for one at a time."""
    tensors = tensors_in(arguments)
    names = [name for name, leaf in leaves({"inputs": arguments}) if isinstance(leaf, Tensor)]
    users = collections.Counter(map(storage_id, tensors))
    free = [place for place, each in enumerate(tensors) if each.dim() and each.numel() and users[storage_id(each)] == 1]
    free.sort(key=lambda place: -tensors[place].numel())

    def change(label: str, places: list[int], lay_out: Callable[[Tensor], Tensor]) -> Change:
        return Change(label, _replacing(lambda place, tensor: lay_out(tensor) if place in places else tensor))

    for label, lay_out, places in (
        ("transposed", _transposed, [place for place in free if tensors[place].dim() > 1]),
        ("sliced", _sliced, free),
        ("every other element", _strided, free),
        ("contiguous", Tensor.contiguous, [place for place in free if not tensors[place].is_contiguous()]),
    ):
        if places:
            alone = [change(f"{names[place]} {label}", [place], lay_out) for place in places[:2] if len(places) > 1]
            yield [change(label, places, lay_out), *alone]


def splits(arguments: Any, original: list[tuple[int, ...]], fixed: set[int]) -> Iterator[tuple[Change, Change]]:
    """For a square tensor: some axes of that size halved, and all the others halved instead.

    Only if the baseline is sound both ways are those axes a dimension of their own. Halving would leave indices and
    size arguments behind, so calls that have them are left alone.
    """
    numbers = {leaf for _, leaf in leaves(arguments) if type(leaf) is int}
    tensors = tensors_in(arguments)
    if not all(tensor.is_floating_point() for tensor in tensors) or len(tensors) != len(original):
        return

    def halving(label: str, axes: set[Axis]) -> Change:
        def halve(place: int, tensor: Tensor) -> Tensor:
            kept = [slice(size // 2 if (place, axis) in axes else size) for axis, size in enumerate(tensor.shape)]
            return tensor[tuple(kept)].clone()

        return Change(label, _replacing(halve))

    for size in {size for shape in original for size in shape if size > 1 and shape.count(size) > 1} - fixed:
        axes = {(place, axis) for place, shape in enumerate(original) for axis, n in enumerate(shape) if n == size}
        if numbers & {tensors[place].shape[axis] for place, axis in axes}:
            continue
        alike = [{(p, a) for p, a in axes if (original[p], a) == (original[place], axis)} for place, axis in axes]
        groups = {frozenset(group) for group in alike + [{axis} for axis in axes] if group != axes}
        groups = {min(group, frozenset(axes - group), key=lambda each: (len(each), sorted(each))) for group in groups}
        for group in sorted(groups, key=lambda each: (-len(each), sorted(each)))[: MOST_SPLITS + 1]:
            place, axis = min(group)
            label = f"not square (axis {axis} of tensor {place}"
            yield halving(f"{label} halved)", set(group)), halving(f"{label} kept)", axes - group)


def second_batch(arguments: Any) -> Change | None:
    """A batch of one hides every mistake in the batch's stride."""
    main = main_input(arguments)
    if main is None or main.dim() < 2 or main.shape[0] != 1:
        return None

    def double(_: int, tensor: Tensor) -> Tensor:
        if tensor.dim() < 2 or tensor.shape[0] != 1 or (tensor.shape[1] == 1 and main.shape[1] != 1):
            return tensor
        return torch.cat([tensor, tensor.roll(1, -1) if tensor.is_floating_point() else tensor])

    return Change("a batch of 2", _replacing(double))
