"""Runs a launch's programs as a GPU may: side by side, so that none sees another's stores before the launch ends.

The interpreter runs them in turn, which hides races. A program that takes a lock or a ticket has its stores seen.
"""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime import interpreter as stock

Store = tuple[Any, Any, Any]  # addresses, values and a mask


class _Buffer:
    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self._overwritten: list[Store] = []  # by the present program
        self._held_back: list[Store] = []
        self._in_step = False

    def _read(self, pointers: Any, like: Any, mask: Any) -> Store:
        return pointers, self._memory.load(pointers, mask, np.zeros_like(like), like.dtype), mask

    def store(self, pointers: Any, values: Any, mask: Any) -> None:
        self._overwritten.append(self._read(pointers, values, mask))
        self._memory.store(pointers, values, mask)

    def atomic_rmw(self, kind: Any, pointers: Any, values: Any, *rest: Any) -> Any:
        self._in_step |= values.dtype.kind in "iu"
        return self._memory.atomic_rmw(kind, pointers, values, *rest)

    def atomic_cas(self, *operands: Any) -> Any:
        self._in_step = True
        return self._memory.atomic_cas(*operands)

    def end_program(self) -> None:
        if not self._in_step:
            self._held_back += [self._read(*store) for store in self._overwritten]
            for store in reversed(self._overwritten):
                self._memory.store(*store)
        self._overwritten, self._in_step = [], False

    def end_launch(self) -> None:
        self.end_program()
        while self._held_back:
            self._memory.store(*self._held_back.pop(0))


@contextlib.contextmanager
def side_by_side() -> Iterator[None]:
    buffer = _Buffer(stock._interpreter)
    begin, restore = stock.InterpreterBuilder.set_grid_idx, stock.GridExecutor._restore_args_dev

    def begin_program(*operands: Any) -> None:
        buffer.end_program()
        begin(*operands)

    def end_launch(*operands: Any) -> None:
        buffer.end_launch()
        restore(*operands)

    accesses = {name: getattr(buffer, name) for name in ("store", "atomic_rmw", "atomic_cas")}
    with (
        mock.patch.multiple(stock, _interpreter=SimpleNamespace(**vars(stock._interpreter) | accesses)),
        mock.patch.multiple(stock.InterpreterBuilder, set_grid_idx=begin_program),
        mock.patch.multiple(stock.GridExecutor, _restore_args_dev=end_launch),
    ):
        yield
