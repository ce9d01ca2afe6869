"""A call of a Helion kernel, with the config that the worker asks for; and what its launches are told of it."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import helion
import torch
import triton
from triton.runtime.errors import PTXASError

from kernelopt.jobs.helion import Choice, HelionCall, forcings, listed_pin
from kernelopt.jobs.pins import Scalar
from kernelopt.worker.adapters.helion import arguments, generated, steering

BEFORE_RUNNING = (helion.exc.BaseError, triton.CompilationError, triton.OutOfResources, PTXASError)
Args = tuple[Any, ...]
Pin = dict[str, Scalar] | None

_compiled: dict[tuple[Any, str], Callable[..., Any]] = {}


def listed(kernel: Any) -> list[Any]:
    return [] if kernel.settings.force_autotune else list(kernel.configs)


@functools.cache
def unconfigured(kernel: Any, wide: bool = False) -> Any:
    """A twin that can take any config. A kernel that has one leaves out the guards that only others need."""
    exact = {"dot_precision": "ieee", "fast_math": False} if wide else {}
    return helion.kernel(kernel.fn, settings=kernel.settings.copy(autotune_effort="full", **exact))


def call(original: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
    wishes = steering.current()
    if wishes.pins is None and wishes.seen is None:
        return original(kernel, *args, **kwargs)
    args, pins = kernel.normalize_args(*args, **kwargs), wishes.pins or {}
    if wishes.on_call:
        wishes.on_call(kernel, args)
    if wishes.wide:
        bound = unconfigured(kernel, wide=True).bind(args)
        return _run(bound, _text(bound.config_spec.autotune_reference_config()), args, "imposed")
    for forcing in forcings(pins, kernel.name):
        if forcing.applies_to(arguments.literals(kernel, args)):
            # Where the source does not ask for a config, it need not compile.
            with unless_unsuited([]) if forcing.or_smaller else contextlib.nullcontext():
                return _run(unconfigured(kernel).bind(args), forcing.config, args, "imposed")
    if wishes.pins is not None and listed(kernel)[1:]:
        return _run_listed(kernel, args, pins.get(kernel.name), wishes.every_config)
    return _run_as_written(original, kernel, args)


@contextlib.contextmanager
def unless_unsuited(failures: list[Exception]) -> Iterator[None]:
    """A config that cannot be compiled or loaded for this call is noted, and leaves no launch behind."""
    before = _count()
    try:
        yield
    except Exception as error:
        if not isinstance(error, BEFORE_RUNNING) and "PassManager::run failed" not in str(error):
            raise
        failures.append(error)
        _forget(before)


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    before = _count()
    try:
        yield
    finally:
        _forget(before)


def _run_listed(kernel: Any, args: Args, wanted: Pin, every_config: bool) -> Any:
    """The pinned config, else the first that compiles; or each in turn."""
    bound, results, failures = unconfigured(kernel).bind(args), [], list[Exception]()
    options = sorted(enumerate(listed(kernel)), key=lambda option: listed_pin(option[0]) != wanted)
    for number, config in options:
        with unless_unsuited(failures):
            results.append(_run(bound, _text(config), args, "listed", listed_pin(number)))
        if results and not every_config:
            break
    if not results:
        raise failures[0]
    return results[-1]


def _run_as_written(original: Callable[..., Any], kernel: Any, args: Args) -> Any:
    before = _count()
    try:
        return original(kernel, *args)
    finally:
        if _count() > before and (bound := kernel.bind(args))._config is not None:
            configs = listed(kernel)
            pin = listed_pin(configs.index(bound._config)) if configs[1:] and bound._config in configs else None
            _tell(
                before, bound, _text(bound._config), args, "listed" if pin else "pinned" if configs else "default", pin
            )


def _run(bound: Any, config: str, args: Args, choice: Choice, pin: Pin = None) -> Any:
    if (bound, config) not in _compiled:  # a look in Helion's own cache takes longer than many a kernel
        named = zip(bound.kernel.signature.parameters, args, strict=True)
        with bound.env.use_runtime_arg_values({name: each for name, each in named if isinstance(each, torch.Tensor)}):
            _compiled[bound, config] = bound.compile_config(helion.Config(**json.loads(config)))
    before = _count()
    try:
        return _compiled[bound, config](*args)
    finally:
        _tell(before, bound, config, args, choice, pin)


def _tell(before: int, bound: Any, config: str, args: Args, choice: Choice, pin: Pin) -> None:
    seen = steering.current().seen or []
    for each in seen[before:]:
        is_first = not any(other.function is each.function for other in seen[:before])
        code = generated.annotated(each.function.fn.__code__.co_filename) if is_first else ""
        told = HelionCall(arguments.describe(bound, args), config, choice, code)
        each.launch = dataclasses.replace(each.launch, config=pin, helion=told)


def _text(config: Any) -> str:
    return json.dumps(config.config, sort_keys=True)


def _count() -> int:
    return len(steering.current().seen or ())


def _forget(count: int) -> None:
    del (steering.current().seen or [])[count:]
