"""Keeps torch function modes in force within a backward pass and within a library's own ops.

torch hands both to a mode as one call and runs them without it, which would leave their memory unpoisoned and their use
of torch uncounted.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

BUILT_IN = ("aten", "prims", "profiler")


def gradients(roots: Sequence[torch.Tensor], sources: Sequence[torch.Tensor], upstream: Sequence[torch.Tensor]) -> Any:
    """As torch.autograd.grad with allow_unused."""
    run = torch.autograd.graph._engine_run_backward
    return run(tuple(roots), tuple(upstream), False, False, tuple(sources), True, accumulate_grad=False)


def unobserved() -> contextlib.AbstractContextManager[Any]:
    """For our own use of torch within a call, which must not count as the user's."""
    return torch._C.DisableTorchFunction()


def within(mode: TorchFunctionMode, function: Any) -> Any:
    """The function; for a library's op, one that runs it under this mode and those around it."""
    kind: Any = type(function)
    packet = kind is torch._ops.OpOverloadPacket and function.overloads() == ["default"]
    op = function.default if packet else function
    if type(op) is not torch._ops.OpOverload or op.namespace in BUILT_IN:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return torch._C._dispatch_call_boxed(op._handle, *args, **kwargs)

    return call


@contextlib.contextmanager
def noting_libraries(note: Callable[[str, Callable[[], None]], None]) -> Iterator[None]:
    """Tells of each torch.library.Library that is made: the module being run, and how to undo its registrations."""
    owner: Any = torch.library.Library
    original = owner.__init__

    def make(library: Any, *args: Any, **kwargs: Any) -> None:
        original(library, *args, **kwargs)
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        note(frame.f_globals.get("__name__", ""), library._destroy)

    owner.__init__ = make
    try:
        yield
    finally:
        owner.__init__ = original
