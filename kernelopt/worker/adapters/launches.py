"""Sees each Triton launch, compiled or interpreted, and can stand in for autotuning."""

import contextlib
import copy
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NoReturn, Self

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, KernelInterface
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.jobs.pins import Pins, Scalar
from kernelopt.jobs.records import Launch
from kernelopt.worker.adapters import interpreter, relaunching
from kernelopt.worker.adapters.helion import generated, steering
from kernelopt.worker.adapters.relaunching import KeptBinary

Site = tuple[str, int]  # a file's name and a line


@dataclass
class Seen:
    launch: Launch
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    config: Any  # Triton's own, if an autotuner chose it
    compiled: Any = None
    stamps: tuple[Any, ...] = ()


@contextlib.contextmanager
def _wrapped_run(owner: Any, wrapper: Callable[..., Any]) -> Iterator[None]:
    original = owner.run
    owner.run = lambda self, *args, **kwargs: wrapper(original, self, args, kwargs)
    try:
        yield
    finally:
        owner.run = original


def _scalars(values: dict[str, Any]) -> dict[str, Scalar]:
    plain = {name: value.value if isinstance(value, tl.constexpr) else value for name, value in values.items()}
    return {
        name: value for name, value in plain.items() if value is None or isinstance(value, bool | int | float | str)
    }


def _settings(config: Any) -> dict[str, Scalar]:
    return _scalars({**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages})


def _as_it_is_now(argument: Any) -> Any:
    """The hook of an autotuner's next config reshapes the same descriptor."""
    if isinstance(argument, TensorDescriptor):
        argument = copy.copy(argument)
        argument.block_shape = list(argument.block_shape)
    return tuple(map(_as_it_is_now, argument)) if type(argument) is tuple else argument


@contextlib.contextmanager
def pinned(pins: Pins, every_config: bool = False) -> Iterator[None]:
    """Autotuners use the pinned config, else their first; or launch each in turn. Their pruning stays in force."""

    def run(original: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        listed = tuner.configs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        allowed = tuner.prune_configs(kwargs) if len(listed) > 1 else listed
        wanted = [config for config in allowed if _settings(config) == pins.get(tuner.base_fn.__name__)]
        try:
            for config in allowed if every_config else (wanted or allowed)[:1]:
                tuner.configs = [config]
                result = original(tuner, *args, **kwargs)
        finally:
            tuner.configs = listed
        return result

    with _wrapped_run(Autotuner, run), steering.steered(pins=pins, every_config=every_config):
        yield


def rehearsed() -> contextlib.AbstractContextManager[None]:
    """With nothing to time, autotuners try their first config once and choose it. What a trial changes still shows."""

    def run(original: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trials = itertools.count()

        def try_once(call: Callable[[], Any], **_: Any) -> list[int]:
            if not (number := next(trials)):
                call()
            return [number] * 3

        tuner.cache_results, vars(tuner)["do_bench"] = False, try_once
        return original(tuner, *args, **kwargs)

    return _wrapped_run(Autotuner, run)


@contextlib.contextmanager
def refused() -> Iterator[None]:
    """For imports. Each of a worker's many processes would repeat a launch there, and most of them cannot."""

    def refuse(original: Callable[..., Any], kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        top = next(frame for frame in reversed(traceback.extract_stack()) if frame.name == "<module>")
        raise RuntimeError(
            f"a kernel is launched while the file is imported, from {Path(top.filename).name}:{top.lineno}; "
            'move that code under `if __name__ == "__main__":`'
        )

    with _wrapped_run(Autotuner, refuse), _wrapped_run(JITFunction, refuse), _wrapped_run(InterpretedFunction, refuse):
        yield


class Watch(contextlib.ExitStack):
    """Records launches. With `pins` None, autotuners tune as they always do, and their trials are left out."""

    def __init__(
        self,
        place: Callable[[str], str | None],
        pins: Pins | None,
        every_config: bool = False,
        skip: bool = False,
        keep_arguments: bool = False,
        step_limit: int | None = None,
        stamp: Callable[[], Any] | None = None,
        options: dict[str, Any] | None = None,
        after_launch: Callable[[], None] = lambda: None,
        before_launch: Callable[[Launch], None] = lambda _: None,
    ) -> None:
        super().__init__()
        self._place, self._pins, self._every_config = place, pins, every_config
        self._skip, self._step_limit, self._stamp, self._options = skip, step_limit, stamp, options or {}
        self._keep_arguments, self._before_launch, self._after_launch = keep_arguments, before_launch, after_launch
        self._tuners: list[Any] = []
        self.seen: list[Seen] = []

    def __enter__(self) -> Self:
        self.enter_context(_wrapped_run(Autotuner, self._autotuned))
        self.enter_context(steering.steered(seen=self.seen, skip=self._skip))
        if self._pins is not None:
            self.enter_context(pinned(self._pins, self._every_config))
        self._runs = {owner: owner.run for owner in (InterpretedFunction, JITFunction)}
        for owner in self._runs:
            self.enter_context(_wrapped_run(owner, self._run))
        relaunching.watchers.append(self._relaunch)
        self.callback(relaunching.watchers.pop)
        interpreter.limit_steps(self._step_limit)
        self.callback(interpreter.limit_steps, None)
        return self

    def _autotuned(
        self, original: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        before = len(self.seen)
        self._tuners.append(tuner)
        try:
            return original(tuner, *args, **kwargs)
        finally:
            self._tuners.pop()
            del self.seen[before:-1]

    def _run(self, original: Callable[..., Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kwargs, caller = kwargs | self._options, _caller()
        site = caller.f_code.co_filename, caller.f_lineno
        if kwargs["warmup"]:
            return KeptBinary(function, args, kwargs, original(function, *args, **kwargs), site)
        return KeptBinary(function, args, kwargs, self._launch(original, function, args, kwargs, site), site)

    def _relaunch(
        self, kept: KeptBinary, itself: Callable[..., Any] | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """It counts as a launch from the line that chose its parameters."""
        anew = next(run for owner, run in self._runs.items() if isinstance(kept.kernel, owner))
        return self._launch(itself or anew, kept.kernel, args, kwargs, kept.site)

    def _launch(
        self, original: Callable[..., Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], site: Site
    ) -> Any:
        passed = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        config = getattr(self._tuners[-1], "best_config", None) if self._tuners else None
        launch = self._describe(function, args, passed, kwargs["grid"], site)
        kept = _as_it_is_now(args), {name: _as_it_is_now(value) for name, value in passed.items()}
        seen = Seen(replace(launch, config=_settings(config) if config else None), function, *kept, config)
        self.seen.append(seen)
        if self._skip:
            self._after_launch()
            return None
        if isinstance(function, InterpretedFunction):
            interpreter.require_affordable(seen.launch.grid)
        self._before_launch(seen.launch)
        start = self._stamp() if self._stamp else None
        seen.compiled = original(function, *args, **kwargs)
        seen.stamps = (start, self._stamp()) if self._stamp else ()
        self._after_launch()
        if not self._keep_arguments:  # its tensors should not outlive the call
            seen.args, seen.kwargs = (), {}
        return seen.compiled

    def _describe(self, function: Any, args: tuple[Any, ...], passed: dict[str, Any], grid: Any, site: Site) -> Launch:
        parameters = inspect.signature(function.fn).parameters
        bound = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        bound |= dict(zip(parameters, args, strict=False)) | passed
        # A tensor descriptor stands for its base.
        given = {
            name: getattr(value, "base", None) if hasattr(value, "block_shape") else value
            for name, value in bound.items()
        }
        tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        largest = max(tensors, key=lambda name: tensors[name].numel(), default=None)
        file = function.fn.__code__.co_filename
        return Launch(
            kernel=origin.kernel if (origin := generated.origin(file)) else function.fn.__name__,
            path=self._place(generated.source_file(file)),
            caller=self._place(generated.source_file(site[0])),
            line=generated.source_line(*site),
            grid=tuple(int(size) for size in (grid(bound) if callable(grid) else grid)),
            arguments=_scalars(bound),
            largest=largest,
            itemsize=tensors[largest].element_size() if largest else 4,
            itemsizes={name: tensor.element_size() for name, tensor in tensors.items()},
        )


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and _only_passes_on(frame):
        frame = frame.f_back
    return frame


def _only_passes_on(frame: FrameType) -> bool:
    """As do we, Triton, and a project's own kind of autotuner."""
    if frame.f_globals.get("__name__", "").startswith(
        (__name__, f"{__package__}.helion.", f"{triton.__name__}.", "helion.")
    ):
        return True
    return frame.f_code.co_name == "run" and isinstance(frame.f_locals.get("self"), KernelInterface)


def lend_counter(module: ModuleType) -> torch.Tensor:
    """A zeroed counter whose address the module's kernels see as KERNELOPT_COUNTER."""
    if "_kernelopt_counter" not in vars(module):
        counter = torch.zeros(1, dtype=torch.int64, device="cuda")
        vars(module).update(_kernelopt_counter=counter, KERNELOPT_COUNTER=tl.constexpr(counter.data_ptr()))
    return torch.Tensor.zero_(vars(module)["_kernelopt_counter"])
