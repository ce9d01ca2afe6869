"""Follows the addresses of a call that is too large to make: on tensors with no memory, where every load gives 0,
through the first and last program of each axis and the first and last turn of each loop."""

import collections
import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter as stock
from triton.runtime.jit import mangle_type
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.worker.adapters import interpreter
from kernelopt.worker.adapters.absent_cuda import InPlaceOfCuda
from kernelopt.worker.tensors import map_leaves, storage_id

GRID_LIMITS = (2**31 - 1, 65535, 65535)  # CUDA's
SPACING = 1 << 44  # between two tensors' addresses, so that no stray access lands in another
MOST_ACCESSES = 300  # a while loop is not sampled


@dataclass
class Traffic:
    """In bytes, by "load" and "store"."""

    most: dict[str, int] = field(default_factory=lambda: {"load": 0, "store": 0})  # with every lane, masked or not
    needed: dict[str, int] = field(default_factory=dict)  # the largest input and output
    follows_data: bool = False  # it loads integers, which may say how much there is to do


class _Memory:
    """Stands in for the interpreter's, and counts."""

    def __init__(self) -> None:
        self.traffic, self._weight, self._accesses = Traffic(), 1, 0
        self.by_program: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)

    def _count(self, verb: str, values: Any) -> Any:
        self._accesses += 1
        if self._accesses > MOST_ACCESSES:
            raise interpreter.TooLarge
        self.by_program[verb][stock.interpreter_builder.grid_idx] += values.nbytes * self._weight
        return values

    def load(self, pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        self.traffic.follows_data |= np.dtype(dtype).kind == "i"
        return self._count("load", np.zeros(pointers.shape, dtype))

    def store(self, pointers: Any, values: Any, mask: Any) -> Any:
        return self._count("store", np.zeros(pointers.shape, values.dtype))

    def atomic_rmw(self, kind: Any, pointers: Any, values: Any, *_: Any) -> Any:
        self.traffic.follows_data |= values.dtype.kind == "i"
        return self.store(pointers, values, None)

    def turns(self, of_loop: Any) -> Iterator[Any]:
        outer, sampled = self._weight, isinstance(of_loop, range) and len(of_loop) > 2
        for turn, stands_for in (
            [(of_loop[0], len(of_loop) - 1), (of_loop[-1], 1)] if sampled else ((t, 1) for t in of_loop)
        ):
            self._weight = outer * stands_for
            yield turn
        self._weight = outer

    def end_launch(self, programs: int) -> None:
        for verb, counts in self.by_program.items():
            self.traffic.most[verb] += programs * max(counts.values())
        self.by_program.clear()


class _Hollow(InPlaceOfCuda):
    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """On the meta device torch has these in Python, behind imports that take a second."""
        if name in ("empty_like", "zeros_like") and args[0].is_contiguous():
            return torch.empty(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype, device="meta")
        return super().intercept(name, func, args, kwargs)


@contextlib.contextmanager
def sampling() -> Iterator[Traffic]:
    memory, call = _Memory(), stock.GridExecutor.__call__

    def launch(executor: Any, *args: Any, **kwargs: Any) -> None:
        executor.grid = _corners(executor.grid, dict(zip(executor.arg_names, args, strict=False)) | kwargs)
        call(executor, *args, **kwargs)
        memory.end_launch(math.prod(stock.interpreter_builder.grid_dim))

    accesses = {"load": memory.load, "store": memory.store, "atomic_rmw": memory.atomic_rmw, "atomic_cas": _give_up}
    with (
        mock.patch.multiple(stock, _interpreter=SimpleNamespace(**vars(stock._interpreter) | accesses)),
        mock.patch.multiple(stock.InterpreterBuilder, set_grid_dim=_nothing, set_grid_idx=_go_to_corner),
        mock.patch.multiple(
            stock.GridExecutor, __call__=launch, _init_args_hst=_as_pointers, _restore_args_dev=_nothing
        ),
        mock.patch.multiple(interpreter, turns=memory.turns),
        torch.device("meta"),
        _Hollow("meta"),
    ):
        yield memory.traffic


def _nothing(*_: Any) -> None:
    pass


def _give_up(*_: Any) -> None:
    raise interpreter.TooLarge  # a lock would never be had


def _corners(asked: Any, given: dict[str, Any]) -> Callable[[dict[str, Any]], tuple[int, ...]]:
    def corners(arguments: dict[str, Any]) -> tuple[int, ...]:
        grid = (*map(int, asked(arguments | given) if callable(asked) else asked), 1, 1)[:3]
        if any(size > limit for size, limit in zip(grid, GRID_LIMITS, strict=True)):
            raise interpreter.TooLarge
        stock.interpreter_builder.grid_dim = grid
        return tuple(min(size, 2) for size in grid)

    return corners


def _go_to_corner(builder: Any, *corner: int) -> None:
    builder.grid_idx = tuple(side * (size - 1) for side, size in zip(corner, builder.grid_dim, strict=True))


def _as_pointers(executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    starts: dict[int, int] = {}
    interpreter.spans.clear()

    def convert(name: str, argument: Any) -> Any:
        def pointer(leaf: Any) -> Any:
            if isinstance(leaf, TensorDescriptor):
                leaf = copy.copy(leaf)
                leaf.base = pointer(leaf.base)
                return leaf
            if hasattr(leaf, "base"):  # a reinterpreted tensor, whose address would be 0
                raise interpreter.TooLarge
            if not isinstance(leaf, torch.Tensor):
                return leaf
            start = starts.setdefault(storage_id(leaf), SPACING * (len(starts) + 1))
            interpreter.spans.setdefault((start, start + leaf.untyped_storage().nbytes()), name)
            kind = tl.str_to_ty(mangle_type(leaf), None)
            address = start + leaf.storage_offset() * leaf.element_size()
            return tl.tensor(stock.TensorHandle(np.array([address], np.uint64), kind), kind)

        return map_leaves(pointer, argument)

    return list(map(convert, executor.arg_names, args)), {name: convert(name, each) for name, each in kwargs.items()}
