"""Pins stand in for autotuning, where timing every config would be waste."""

from collections.abc import Collection, Iterable

Scalar = int | float | bool | str | None
# An autotuned kernel's name to one of its configs: its keyword arguments, num_warps and num_stages.
# Under the key of for_call() is a config for one call of the workload alone.
Pins = dict[str, dict[str, Scalar]]
OPTIONS = ("num_warps", "num_stages")  # they decide how a kernel is compiled, and not what it reads or writes


def for_call(kernel: str, call: int) -> str:
    return f"{kernel}@{call}"


def joined(calls: Iterable[Pins]) -> Pins:
    """The pins of each call in turn, as those of the workload."""
    found: Pins = {}
    for call, pins in enumerate(calls):
        for kernel, config in pins.items():
            if found.setdefault(kernel, config) != config:
                found[for_call(kernel, call)] = config
    return found


def in_call(pins: Pins, call: int) -> Pins:
    """By kernel."""
    return {kernel: pins.get(for_call(kernel, call), config) for kernel, config in pins.items() if "@" not in kernel}


def repinned(pins: Pins, newer: Pins) -> Pins:
    """A kernel that `newer` names loses its old pins for single calls too."""
    return {key: config for key, config in pins.items() if key.partition("@")[0] not in newer} | newer


def thinned(pins: Iterable[Pins], kernels: Collection[str]) -> list[Pins]:
    """Each pin is of one kernel. Of those that differ only in options, these kernels keep the plainest."""
    kept: dict[str, Pins] = {}
    for pin in sorted(pins, key=lambda pin: [_boldness(config) for name, config in pin.items() if name in kernels]):
        for name, config in pin.items():
            telling = {key: value for key, value in config.items() if name not in kernels or key not in OPTIONS}
            kept.setdefault(repr([name, sorted(telling.items())]), pin)
    return list(kept.values())


def _boldness(config: dict[str, Scalar]) -> tuple[int, int]:
    return int(config.get("num_stages") or 0), abs(int(config.get("num_warps") or 4).bit_length() - 3)
