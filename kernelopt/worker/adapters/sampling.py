"""Follows the addresses of a call that is too large to make: on tensors with no memory, where every load gives 0,
through the first and last program of each axis and the first and last turn of each loop."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter as stock
from triton.runtime.jit import mangle_type

from kernelopt.worker.adapters import interpreter, roles
from kernelopt.worker.tensors import map_leaves, storage_id

GRID_LIMITS = (2**31 - 1, 65535, 65535)  # CUDA's
SPACING = 1 << 44  # between two tensors' addresses, so that no stray access lands in another
MOST_LOADS = 2000  # a while loop is not sampled


@contextlib.contextmanager
def sampling() -> Iterator[None]:
    loads = iter(range(MOST_LOADS))

    def load(pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        if next(loads, None) is None:
            raise interpreter.TooLarge
        return np.zeros(pointers.shape, dtype)

    def atomic(kind: Any, pointers: Any, values: Any, *_: Any) -> Any:
        return np.zeros_like(values)

    memory = SimpleNamespace(**vars(stock._interpreter) | {"load": load, "store": _nothing, "atomic_rmw": atomic})
    call = stock.GridExecutor.__call__
    with (
        mock.patch.multiple(stock, _interpreter=memory),
        mock.patch.multiple(stock.InterpreterBuilder, set_grid_dim=_nothing, set_grid_idx=_go_to_corner),
        mock.patch.multiple(
            stock.GridExecutor,
            __call__=lambda executor, *args, **kwargs: _at_corners(call, executor, args, kwargs),
            _init_args_hst=_as_pointers,
            _restore_args_dev=_nothing,
        ),
        mock.patch.multiple(interpreter, turns=_first_and_last),
        torch.device("meta"),
        roles.InPlaceOfCuda("meta"),
    ):
        yield


def _nothing(*_: Any) -> None:
    pass


def _first_and_last(turns: Any) -> Any:
    return [turns[0], turns[-1]] if isinstance(turns, range) and len(turns) > 2 else turns


def _at_corners(call: Callable[..., Any], executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    asked = executor.grid

    def corners(arguments: dict[str, Any]) -> tuple[int, ...]:
        given = dict(zip(executor.arg_names, args, strict=False)) | kwargs
        grid = (*map(int, asked(arguments | given) if callable(asked) else asked), 1, 1)[:3]
        if any(size > limit for size, limit in zip(grid, GRID_LIMITS, strict=True)):
            raise interpreter.TooLarge
        stock.interpreter_builder.grid_dim = grid
        return tuple(min(size, 2) for size in grid)

    executor.grid = corners
    call(executor, *args, **kwargs)


def _go_to_corner(builder: Any, *corner: int) -> None:
    builder.grid_idx = tuple(side * (size - 1) for side, size in zip(corner, builder.grid_dim, strict=True))


def _as_pointers(executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    starts: dict[int, int] = {}
    interpreter.spans.clear()

    def convert(name: str, argument: Any) -> Any:
        def pointer(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            start = starts.setdefault(storage_id(leaf), SPACING * (len(starts) + 1))
            interpreter.spans.setdefault((start, start + leaf.untyped_storage().nbytes()), name)
            kind = tl.str_to_ty(mangle_type(leaf), None)
            address = start + leaf.storage_offset() * leaf.element_size()
            return tl.tensor(stock.TensorHandle(np.array([address], np.uint64), kind), kind)

        return map_leaves(pointer, argument)

    return list(map(convert, executor.arg_names, args)), {name: convert(name, each) for name, each in kwargs.items()}
