"""Where the recorder meets Triton and Helion. With `graph`, it has all of the recorder's private interfaces."""

import contextlib
import functools
import importlib
import json
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .calls import Calls
from .places import Places
from .spool import Spool


class _Trial(threading.local):
    is_running = False


_trial = _Trial()


@functools.cache
def _calls(folder: Path) -> Calls:
    orders = json.loads((folder / "orders.json").read_text("utf-8"))
    calls = Calls(Places(Path(orders["project"])), Spool(folder / "spool", orders["bytes"]))
    if sys.getprofile() is None:
        sys.setprofile(calls.on_event)
        threading.setprofile(calls.on_event)
    else:
        calls.spool.warn("a profiler is running, and launchers cannot be watched beside one")
    return calls


def install(library: str, folder: Path) -> None:
    (_hook_triton if library == "triton" else _hook_helion)(_calls(folder))


def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda self, /, *args, **kw: wrapper(original, self, args, kw)))
    Calls.entrances.add(getattr(owner, name).__code__)


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    """Interpreting, compiling and autotuning make millions of calls, of which none is a launcher."""
    watcher = sys.getprofile()
    ours = isinstance(getattr(watcher, "__self__", None), Calls)
    if ours:
        sys.setprofile(None)
    try:
        yield
    finally:
        if ours:
            sys.setprofile(watcher)


def _noting_homes(calls: Calls) -> Callable[..., Any]:
    def define(original: Callable[..., Any], kernel: Any, args: Any, kwargs: Any) -> None:
        original(kernel, *args, **kwargs)
        with calls.harmless():
            calls.places.add_kernel(kernel.fn)

    return define


def _hook_triton(calls: Calls) -> None:
    runtime = importlib.import_module("triton.runtime")

    def run(original: Callable[..., Any], kernel: Any, args: Any, kwargs: Any) -> Any:
        if not (kwargs.get("warmup") or _trial.is_running):
            with calls.harmless():
                calls.launch(kernel.fn, [args, kwargs])
        with contextlib.nullcontext() if isinstance(kernel, runtime.JITFunction) else _unwatched():
            return original(kernel, *args, **kwargs)

    def relaunch(original: Callable[..., Any], binary: Any, args: Any, kwargs: Any) -> Any:
        with calls.harmless():
            if hasattr(binary.src, "fn"):
                calls.launch(binary.src.fn.fn, None)
        return original(binary, *args, **kwargs)

    def unwatched(original: Callable[..., Any], owner: Any, args: Any, kwargs: Any) -> Any:
        with _unwatched():
            return original(owner, *args, **kwargs)

    def trial(original: Callable[..., Any], tuner: Any, args: Any, kwargs: Any) -> Any:
        """Our own delay would sway the autotuner's choice, which it may keep on disk."""
        _trial.is_running = True
        try:
            return unwatched(original, tuner, args, kwargs)
        finally:
            _trial.is_running = False

    _around(runtime.Autotuner, "_bench", trial)
    _around(runtime.JITFunction, "_do_compile", unwatched)
    owners = [runtime.JITFunction]
    with contextlib.suppress(ImportError):  # it needs numpy
        owners.append(importlib.import_module("triton.runtime.interpreter").InterpretedFunction)
    for owner in owners:
        _around(owner, "__init__", _noting_homes(calls))
        _around(owner, "run", run)
    _around(importlib.import_module("triton.compiler").CompiledKernel, "__getitem__", relaunch)


def _hook_helion(calls: Calls) -> None:
    def call(original: Callable[..., Any], kernel: Any, args: Any, kwargs: Any) -> Any:
        """A Helion kernel is its own launcher."""
        token, result, returned = object(), None, False
        with calls.harmless():
            calls.enter_kernel(token, kernel.fn, args, kwargs)
            calls.launch(kernel.fn, None)
        try:
            with _unwatched():
                result, returned = original(kernel, *args, **kwargs), True
            return result
        finally:
            with calls.harmless():
                calls.leave(token, result, returned)

    kernel = importlib.import_module("helion").Kernel
    _around(kernel, "__init__", _noting_homes(calls))
    _around(kernel, "__call__", call)
