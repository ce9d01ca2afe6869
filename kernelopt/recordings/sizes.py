"""Calls at other sizes than the recorded ones, since tests are small and the work that matters is not."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kernelopt.errors import KernelOptError
from kernelopt.jobs.recording import RecordedCall

Sizes = tuple[tuple[int, int], ...]
PAIR = re.compile(r"\s*([1-9]\d{0,9})\s*=\s*([1-9]\d{0,9})\s*")


def parse_sizes(text: str) -> Sizes:
    pairs = [PAIR.fullmatch(part) for part in text.split(",")]
    sizes = {int(pair[1]): int(pair[2]) for pair in pairs if pair}
    if len(sizes) != len(pairs):
        raise KernelOptError(f"sizes are given as OLD=NEW, each once, as in 8=4096,64=1024; not as {text!r}")
    if 1 in sizes:
        raise KernelOptError("a size of 1 cannot be changed, since it may broadcast: record a call with 2 there")
    return tuple(sorted(sizes.items()))


def at_sizes(calls: Sequence[RecordedCall], sizes: Sizes) -> list[RecordedCall]:
    """A copy of each recorded call that has all of the old sizes. Raises if there is none."""
    own = [call for call in calls if not call.resized]
    found = [call for call in own if {old for old, _ in sizes} <= {size for shape in call.shapes for size in shape}]
    if not found:
        wanted = " and ".join(str(old) for old, _ in sizes)
        known = f"; one of them is {max(own, key=lambda call: call.count)}" if own else ""
        raise KernelOptError(f"no recorded call has {wanted} among its sizes{known}")
    return [replace(call, resized=sizes) for call in found]
