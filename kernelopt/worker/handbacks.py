"""What the launchers within a call return or save for the backward pass, which the entry may throw away."""

import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Self

import torch

from kernelopt.worker.tensors import map_leaves

COMPARABLE = (torch.Tensor, torch.dtype, bool, int, float, str)


class Handbacks:
    """A launcher is a function of these files during which a kernel is launched. Its first call counts."""

    def __init__(self, is_watched: Callable[[str], bool], launches: Callable[[], int]) -> None:
        self._is_watched, self._launches = is_watched, launches
        self._before: dict[int, int] = {}
        self.found: dict[str, Any] = {}

    def __enter__(self) -> Self:
        sys.setprofile(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)

    def _note(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "call" and self._is_watched(frame.f_code.co_filename) and not _is_wrapper(frame.f_code):
            self._before[id(frame)] = self._launches()
        elif event == "return" and id(frame) in self._before and self._before.pop(id(frame)) < self._launches():
            handed = {"result": value}
            if isinstance(context := frame.f_locals.get("ctx"), torch.autograd.function.FunctionCtx):
                handed["ctx"] = vars(context) | {"to_save": getattr(context, "to_save", None)}
            self.found.setdefault(frame.f_code.co_qualname, map_leaves(_comparable, handed))


def _is_wrapper(code: CodeType) -> bool:
    """A decorator's inner function stands for many, so its name pairs nothing. What it wraps is seen anyway."""
    return bool(code.co_freevars and code.co_flags & inspect.CO_VARARGS and not code.co_argcount)


def _comparable(leaf: Any) -> Any:
    return leaf.detach() if isinstance(leaf, torch.Tensor) else leaf if isinstance(leaf, COMPARABLE) else None
