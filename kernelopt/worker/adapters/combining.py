"""Reductions and scans with the user's own function, on whole blocks. The interpreter calls it for each element."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl

Blocks = list[Any]


class _Branches(Exception):
    """The function decides by an element's value, so it must see them one at a time."""


def _refuse(_: Any) -> bool:
    raise _Branches


def _tensors(operation: Any, inputs: Any, blocks: Blocks) -> list[Any]:
    return [operation.to_tensor(block, each.dtype) for block, each in zip(blocks, inputs, strict=True)]


def _combine(operation: Any, inputs: Any, left: Blocks, right: Blocks) -> Blocks:
    with mock.patch.object(tl.tensor, "__bool__", _refuse):
        found = operation.combine_fn.fn(*_tensors(operation, inputs, left), *_tensors(operation, inputs, right))
    results = (
        each.handle.data if isinstance(each, tl.tensor) else each for each in (found if len(left) > 1 else [found])
    )
    return [np.broadcast_to(each, left[0].shape) for each in results]


def reduce(original: Callable[..., Any], operation: Any, inputs: Any) -> Any:
    """Neighbours in pairs, which keeps their order. The interpreter then shapes the result."""
    blocks, axis = [each.handle.data for each in inputs], operation.axis
    if axis is None:
        blocks, axis = [block.reshape(-1, *[1] * (block.ndim - 1)) for block in blocks], 0
    try:
        while (length := blocks[0].shape[axis]) > 1:
            left, right = ([block.take(range(start, length, 2), axis) for block in blocks] for start in (0, 1))
            blocks = _combine(operation, inputs, left, right)
    except _Branches:
        return original(operation, inputs)
    return original(operation, tuple(_tensors(operation, inputs, blocks)))


def scan(original: Callable[..., Any], operation: Any, inputs: Any) -> Any:
    """Each element takes in the one before it, then the pair before that, and so on."""
    blocks, axis = [each.handle.data for each in inputs], operation.axis
    places = np.indices(blocks[0].shape)[axis]
    try:
        for step in (1 << power for power in range(int(places.max()).bit_length())):
            joined = _combine(operation, inputs, [np.roll(block, step, axis) for block in blocks], blocks)
            blocks = [np.where(places >= step, new, old) for new, old in zip(joined, blocks, strict=True)]
    except _Branches:
        return original(operation, inputs)
    return _tensors(operation, inputs, blocks)
