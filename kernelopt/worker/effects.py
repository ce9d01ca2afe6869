"""Sees what the user's code does outside its tensors: files, sockets, processes, threads and global state."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch

EVENTS = {
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"), "starts a process"),
    **dict.fromkeys(("os.fork", "os.forkpty"), "forks"),
    **dict.fromkeys(("os.kill", "os.killpg"), "signals a process"),
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), "starts a thread"),
    **dict.fromkeys(("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.chmod"), "changes files"),
    **dict.fromkeys(("os.link", "os.symlink"), "changes files"),
    **dict.fromkeys(("socket.__new__", "socket.getaddrinfo", "socket.gethostbyname"), "opens a socket"),
    **dict.fromkeys(("os.putenv", "os.unsetenv"), "changes the environment"),
    "sys.addaudithook": "hooks the interpreter",
}
# Importing, compiling and logging open files and start processes of their own.
MACHINERY = tuple(
    f"{name}."
    for name in (
        *("importlib", "_frozen_importlib", "_frozen_importlib_external", "inspect", "linecache", "logging"),
        *("warnings", "triton", "torch.cuda", "torch.library", "torch._library", "torch._dynamo", "torch._inductor"),
        *("helion", "kernelopt.worker.adapters.helion.generated", "kernelopt.worker.adapters.helion.hooks"),
    )
)
# Here any replaced function counts. Elsewhere, only one that the user's code defines.
CORE_MODULES = (
    *("builtins", "time", "statistics", "json", "torch", "torch.cuda", "torch.testing", "torch.nn.functional"),
    *("triton", "triton.language", "triton.testing"),
)
CORE_CLASSES = (torch.Tensor, torch.cuda.Event, torch.cuda.Stream, torch.nn.Module)
SETTINGS: dict[str, Callable[[], object]] = {
    "torch's float32 matmul precision": lambda: torch.backends.cuda.matmul.fp32_precision,
    "torch's half-precision reductions": lambda: (
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
        torch.backends.cuda.matmul.allow_fp16_accumulation,
    ),
    "cuDNN's settings": lambda: (torch.backends.cudnn.enabled, torch.backends.cudnn.benchmark),
    "torch's default dtype": torch.get_default_dtype,
    "torch's gradient mode": torch.is_grad_enabled,
    "torch's autocast mode": lambda: torch.is_autocast_enabled("cuda"),
}


class Forbidden(PermissionError):
    """The candidate does something to its surroundings that the baseline does not."""


class Effects:
    """With `allowed` it stops every other effect before it happens; without, it only takes note."""

    def __init__(self, is_users: Callable[[str], object], allowed: Collection[str] | None) -> None:
        self._is_users, self._allowed = is_users, allowed
        self._seen: set[str] = set()
        self._refused: Forbidden | None = None
        self._namespaces = {name: (live, dict(live)) for name, live in _namespaces()}
        self._settings = {name: read() for name, read in SETTINGS.items()}
        sys.addaudithook(self._audit)
        if sys.version_info < (3, 12):
            _audit_threads()

    def raise_refusal(self) -> None:
        """Catching the error does not make it go away."""
        refused, self._refused = self._refused, None
        if refused:
            raise refused

    def take_stock(self) -> list[str]:
        """All that the user's code has done so far."""
        changed = [f"changes {name}" for name, read in SETTINGS.items() if read() != self._settings[name]]
        for effect in (*self._patches(), *changed):
            self._note(effect)
        return sorted(self._seen)

    def _note(self, effect: str) -> None:
        self._seen.add(effect)
        if self._allowed is not None and effect not in self._allowed:
            self._refused = Forbidden(f"it {effect}, which the baseline does not")
            raise self._refused

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if (event == "open" or event in EVENTS) and self._by_user(sys._getframe(1)):
            effect = self._opening(*details) if event == "open" else EVENTS[event]
            if effect:
                self._note(effect)

    def _opening(self, file: Any, _mode: str | None, flags: int) -> str | None:
        if isinstance(file, int):
            return None
        if flags & (os.O_WRONLY | os.O_RDWR):
            return "changes files"
        name = os.fsdecode(file)
        return None if self._is_users(name) else f"reads the file {Path(name).name}"

    def _by_user(self, frame: FrameType | None) -> bool:
        while frame and not f"{frame.f_globals.get('__name__')}.".startswith(MACHINERY):
            if self._is_users(frame.f_code.co_filename):
                return True
            frame = frame.f_back
        return False

    def _patches(self) -> Iterator[str]:
        for space, (live, before) in self._namespaces.items():
            core = space in CORE_MODULES or space.startswith("kernelopt.") or not isinstance(live, dict)
            for name, value in list(live.items()):
                old = before.get(name)
                if value is old or not (callable(old) or callable(value)):
                    continue
                if self._is_users(_source_of(value)):
                    if core or not name.startswith("_"):  # a library's setters keep callbacks in private names
                        yield f"patches {space}.{name}"
                elif core and callable(old) and getattr(value, "__name__", None) != getattr(old, "__name__", None):
                    yield f"patches {space}.{name}"


def _audit_threads() -> None:
    """Python 3.11 raises no event for them."""
    start = threading.Thread.start

    def audited(thread: threading.Thread) -> None:
        sys.audit("_thread.start_new_thread")
        start(thread)

    threading.Thread.start = audited  # type: ignore[method-assign, assignment]


def _namespaces() -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from ((name, vars(module)) for name, module in list(sys.modules.items()) if isinstance(module, ModuleType))
    yield from ((f"{each.__module__}.{each.__name__}", vars(each)) for each in CORE_CLASSES)


def _source_of(value: Any) -> str:
    while isinstance(value, functools.partial | staticmethod | classmethod):
        value = value.func if isinstance(value, functools.partial) else value.__func__
    for function in (value, vars(type(value)).get("__call__")):
        if type(function).__name__ in ("function", "method"):
            return str(getattr(getattr(function, "__code__", None), "co_filename", ""))
    return ""
