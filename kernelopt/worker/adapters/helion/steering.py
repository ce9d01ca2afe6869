"""What a worker asks of the calls of Helion kernels. It holds even if Helion is first imported during such a call."""

import contextlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelopt.jobs.pins import Pins

MISSING = (
    "this code uses Helion, which the worker's Python lacks: install it with `pip install helion==1.5.0`, "
    "or name another interpreter with --python"
)


@dataclass(frozen=True)
class Steering:
    pins: Pins | None = None  # None lets a kernel choose among the configs that it lists
    every_config: bool = False
    seen: list[Any] | None = None  # a watch's launches, to which each call adds what it knows
    skip: bool = False  # the watch records launches, and does not make them
    wide: bool = False  # for the wider run: small tiles and exact products, whatever the source says
    on_call: Callable[[Any, tuple[Any, ...]], None] | None = None  # is given each kernel, and its arguments


_stack = [Steering()]


def current() -> Steering:
    return _stack[-1]


@contextlib.contextmanager
def steered(**wishes: Any) -> Iterator[None]:
    _stack.append(replace(current(), **wishes))
    try:
        yield
    finally:
        _stack.pop()


def is_in_use() -> bool:
    return sys.modules.get("helion") is not None


def adapt_on_import(scratch: Path) -> None:
    if is_in_use():
        _adapt(scratch)
    elif not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder(scratch))


def _adapt(scratch: Path) -> None:
    from kernelopt.worker.adapters.helion import hooks

    hooks.install(scratch / "helion")


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != "helion":
            return None
        # Not PathFinder alone, which does not see a Helion that is installed as editable.
        others = (finder.find_spec(fullname, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.origin and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt(self._scratch)

            vars(spec.loader)["exec_module"] = execute_and_adapt
        return spec
