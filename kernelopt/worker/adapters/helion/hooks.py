"""Hooks into Helion, once it has been imported: where its code goes, and that it never tunes itself."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import triton
from helion import _compat, runtime
from helion.runtime.kernel import BoundKernel, Kernel
from triton.runtime.interpreter import InterpretedFunction

from kernelopt.errors import KernelOptError
from kernelopt.jobs.helion import TESTED_VERSION
from kernelopt.worker import timer
from kernelopt.worker.adapters import roles
from kernelopt.worker.adapters.absent_cuda import NeedsGpu
from kernelopt.worker.adapters.helion import calls, generated, hardware, steering
from kernelopt.worker.tensors import raw_bytes, tensors_in

NO_AUTOTUNING = (
    "it calls Helion's autotune(), which would take minutes in each of KernelOPT's processes; "
    "call the kernel itself, and let `kernelopt optimize` tune it"
)
WAITING = ("launch_cooperative_grid", "_persistent_state_specs")  # options of a launch with barriers or counters
Function = Callable[..., Any]


@functools.cache
def install(folder: Path) -> None:
    # Helion would move Triton's cache, where the compilers leave their work for the runners.
    os.environ.setdefault("TRITON_CACHE_DIR", triton.knobs.cache.dir)
    os.environ.pop("HELION_INTERPRET", None)  # it would run kernels as plain torch
    try:
        _wrap(_compat, "_is_hip", lambda _: False)  # each kernel's decorator asks, which would start CUDA in a compiler
        if arch := roles.absent_arch():
            hardware.stand_in(arch)
        _wrap(BoundKernel, "__init__", _unobserved)
        _wrap(BoundKernel, "compile_config", functools.partial(_compile, folder))
        _wrap(BoundKernel, "ensure_config_exists", _choose)
        _wrap(BoundKernel, "autotune", _refuse)
        _wrap(Kernel, "__call__", calls.call)
        _wrap(runtime, "_triton_default_launcher", _launch)
    except AttributeError as error:
        raise KernelOptError(f"KernelOPT needs Helion {TESTED_VERSION}, and this is another: {error}") from None


def _wrap(owner: Any, name: str, wrapper: Function) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def _unobserved(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Helion traces on fake tensors, which are not for our interceptors to fence, count or widen."""
    modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
    try:
        return original(*args, **kwargs)
    finally:
        for mode in reversed(modes):
            torch._C._push_on_torch_function_stack(mode)


def _compile(folder: Path, original: Function, bound: Any, *args: Any, **kwargs: Any) -> Any:
    """As Helion does it, but into a module of ours."""
    kernel, space = bound.kernel, vars(sys.modules[Kernel.__module__])
    source = kernel.fn.__code__

    def load(code: str, **_: Any) -> Any:
        if steering.current().wide and torch.get_default_dtype() == torch.float64:
            code = _in_float64(code)
        return generated.load(generated.write(folder, code, kernel.name, source.co_filename, source.co_firstlineno))

    bound.settings.output_origin_lines = True
    usual, space["PyCodeCache"] = space["PyCodeCache"], SimpleNamespace(load=load)
    try:
        return _unobserved(original, bound, *args, **kwargs)
    finally:
        space["PyCodeCache"] = usual


def _in_float64(code: str) -> str:
    """Helion has float32 built into products, and into some functions such as the sigmoid."""
    lines = code.splitlines(keepends=True)
    return "".join(line if "bitcast" in line else line.replace("tl.float32", "tl.float64") for line in lines)


def _launch(original: Function, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    if steering.current().skip:
        # To see whether all programs fit on the card at once, Helion would compile here, and not in a compiler.
        kwargs["_minimum_resident_programs"] = 0
    elif isinstance(kernel, InterpretedFunction) and any(map(kwargs.get, WAITING)):
        raise NeedsGpu("its programs wait for one another, and the interpreter runs them in turn")
    return original(kernel, *args, **kwargs)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise KernelOptError(NO_AUTOTUNING)


def _choose(_: Function, bound: Any, args: tuple[Any, ...]) -> None:
    """In place of the search that a first call would start: the default config, or the fastest that is listed."""
    if bound._config is None:
        configs = calls.listed(bound.kernel) or [bound.config_spec.default_config()]
        can_time = bound.env.device.type == "cuda"
        bound.set_config(fastest(bound, configs, args) if can_time and configs[1:] else configs[0])


def fastest(bound: Any, configs: list[Any], args: tuple[Any, ...]) -> Any:
    """As Helion does, it passes over those that do not compile, and undoes what its trials do to the arguments."""
    saved, times = [(raw := raw_bytes(tensor), raw.clone()) for tensor in tensors_in(args)], {}

    def restore() -> None:
        for raw, copy in saved:
            raw.copy_(copy)

    with calls.unseen():
        for number, config in enumerate(configs):
            with calls.unless_unsuited([]):
                run = functools.partial(bound.compile_config(config), *args)
                times[number] = timer.time_calls(run, 7, 2.0, restore).kernel_ms
    restore()
    return configs[min(times, key=times.__getitem__, default=0)]
