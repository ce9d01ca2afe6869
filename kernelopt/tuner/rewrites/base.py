"""What a rewrite is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.site import Site


@dataclass(frozen=True)
class Rewritten:
    site: Site  # with the kernel's new text
    summary: str
    launch: LaunchChange = field(default_factory=LaunchChange)


@dataclass(frozen=True)
class Rewrite:
    name: str
    # The settings worth trying, in ascending order, and none where the rewrite does not apply. 0 is never one.
    choices: Callable[[Site], Sequence[int]]
    apply: Callable[[Site, int], Rewritten]
    # For a layout: how many elements a program then holds at a time.
    elements: Callable[[Site, int], int] = lambda _, choice: choice
    ordered: bool = True  # whether neighbouring choices perform alike


def powers_of_two(smallest: int, largest: int) -> list[int]:
    return [1 << power for power in range(largest.bit_length()) if 1 << power >= smallest]
