"""The searches of Helion's autotuner that a runner holds."""

import json
from collections.abc import Callable
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.helion import Forcing, Inquiry, Suggestions
from kernelopt.worker.adapters.helion import steering

_searches: dict[str, Any] = {}


def _key(inquiry: Inquiry) -> str:
    return json.dumps([inquiry.kernel, inquiry.arguments, inquiry.seeds, inquiry.thorough])


def has(inquiry: Inquiry) -> bool:
    return _key(inquiry) in _searches


def start(inquiry: Inquiry, seed: int, follow: Callable[[], object]) -> None:
    """`follow` makes the workload's call, in which the kernel gets the inquiry's arguments."""
    from kernelopt.worker.adapters.helion import arguments, autotuner, calls

    wanted, met = Forcing(inquiry.kernel, inquiry.arguments, ""), list[tuple[Any, tuple[Any, ...]]]()
    with steering.steered(on_call=lambda kernel, args: met.append((kernel, args))):
        follow()
    for kernel, args in met:
        if kernel.name == wanted.kernel and wanted.applies_to(arguments.literals(kernel, args)):
            bound = calls.unconfigured(kernel).bind(args)
            _searches[_key(inquiry)] = autotuner.Autotuner(bound, calls.listed(kernel), inquiry, seed)
            return
    raise KernelOptError(f"the workload does not always call {inquiry.kernel} with the same shapes")


def suggest(inquiry: Inquiry) -> Suggestions:
    suggestions: Suggestions = _searches[_key(inquiry)].suggest(inquiry.times)
    return suggestions
