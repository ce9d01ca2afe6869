"""What crosses between the two sides about Helion kernels. A config is JSON text, of helion.Config's keywords."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kernelopt.jobs.pins import Pins, Scalar

TESTED_VERSION = "1.5.0"
# By parameter, as Python text. A tensor is `(torch.float16, 4096, 1024)`.
Arguments = dict[str, str]
DEFAULTED, OPAQUE = "...", "?"  # for what has no such text: the parameter's default, or something else
TENSOR = re.compile(r"\((torch\.\w+),([\d, ]*)\)")
# Where a call's config comes from: Helion's default, in place of the search that the call would start; the source's
# one config; the source's list of them; or the worker.
Choice = Literal["default", "pinned", "listed", "imposed"]


@dataclass(frozen=True)
class HelionCall:
    """The call of a Helion kernel that a launch comes from."""

    arguments: Arguments
    config: str
    choice: Choice
    triton: str = ""  # the generated code, at its first launch


@dataclass(frozen=True)
class Forcing:
    """A config for a kernel's calls with these arguments, whatever the source says. It travels among the pins."""

    kernel: str
    arguments: Arguments
    config: str
    or_smaller: bool = False

    @property
    def pins(self) -> Pins:
        key = f"{self.kernel} {json.dumps(self.arguments)}".replace("@", r"\u0040")
        return {key: {"config": self.config, "or_smaller": self.or_smaller}}

    def applies_to(self, given: Arguments) -> bool:
        if not self.or_smaller:
            return all(given.get(name) == text for name, text in self.arguments.items())
        return all(_is_within(given.get(name, OPAQUE), text) for name, text in self.arguments.items())


@dataclass(frozen=True)
class Inquiry:
    """For Helion's autotuner: all that is known of the configs of one kernel, on one set of arguments."""

    kernel: str
    arguments: Arguments
    call: int  # of the workload, which has them
    seeds: tuple[str, ...]  # configs to start from
    thorough: bool
    times: dict[str, float | None]  # by config; None for one that failed


@dataclass(frozen=True)
class Suggestions:
    """The configs that Helion's autotuner wants timed next. With none, its search is over."""

    configs: tuple[str, ...] = ()
    obstacle: str | None = None  # why it could not go on


def forcings(pins: Pins, kernel: str) -> Iterator[Forcing]:
    for key, pin in pins.items():
        name, _, arguments = key.partition(" ")
        if name == kernel and arguments:
            yield Forcing(name, json.loads(arguments), str(pin["config"]), bool(pin["or_smaller"]))


def default_configs(kernels: Iterable[str]) -> str:
    return f"Helion's default config for {', '.join(dict.fromkeys(kernels))}, not an autotuned one"


def has_forcings(pins: Pins) -> bool:
    return any(" " in key for key in pins)


def listed_pin(number: int) -> dict[str, Scalar]:
    """The pin for one of the configs that a kernel lists."""
    return {"configs": number}


def tensor_literal(dtype: str, shape: Iterable[int]) -> str:
    return f"({dtype}, {sizes})" if (sizes := ", ".join(map(str, shape))) else f"({dtype},)"


def _is_within(given: str, limit: str) -> bool:
    small, large = TENSOR.fullmatch(given), TENSOR.fullmatch(limit)
    if not (small and large):
        return given == limit or (given.isdigit() and limit.isdigit() and int(given) <= int(limit))
    sizes, limits = (list(map(int, re.findall(r"\d+", each[2]))) for each in (small, large))
    return small[1] == large[1] and len(sizes) == len(limits) and all(map(int.__le__, sizes, limits))
