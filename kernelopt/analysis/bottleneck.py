"""What holds a call back, in plain words."""

import math
from collections.abc import Iterator

from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import CallProfile, Profile

NEAR_CEILING = 0.85
WIDEST_LOAD = 128
FEW_PROGRAMS = 100  # a data-centre GPU has more multiprocessors than this


def summary(profile: Profile, time_ms: float | None = None) -> str:
    """As in "0.42 ms, 61% of copy bandwidth"; for another time than the baseline's, if one is given."""
    if time_ms := time_ms or profile.time_ms:
        share = profile.share(time_ms)
        return f"{time_ms:.3g} ms" + (f", {share:.0%} of {profile.ceiling}" if share else "")
    binaries = [launch.binary for launch in profile.launches if launch.binary]
    registers, spills = (max((getattr(b, fact) for b in binaries), default=0) for fact in ("registers", "spill_bytes"))
    return f"{registers} registers, {f'{spills} bytes spilled' if spills else 'no spills'}, not timed"


def bottlenecks(call: CallProfile) -> Iterator[str]:
    if call.time_ms and (call.launcher_ms or 0) > call.time_ms:
        yield "The launcher takes longer than the GPU, so calls wait for Python: fewer launches would help."
    if call.time_ms and call.floor_ms and call.floor_ms / call.time_ms >= NEAR_CEILING:
        less = "less arithmetic" if call.bound == "compute" else "fewer bytes"
        yield f"It is near the card's limit, so only {less} would make it much faster."
        return
    for launch in {launch.kernel: launch for launch in call.launches}.values():
        binary, programs = launch.binary, math.prod(launch.grid)
        if binary and binary.spill_bytes:
            yield f"{launch.kernel} spills {binary.spill_bytes} bytes of registers: try smaller blocks or more warps."
        if binary and 0 < binary.load_bits < WIDEST_LOAD:
            yield (
                f"{launch.kernel} loads {binary.load_bits} bits at a time, of a possible {WIDEST_LOAD}: its blocks "
                "are small for its warps, or its rows are not known to be aligned and contiguous."
            )
        if programs < FEW_PROGRAMS:
            yield f"{launch.kernel} has only {counted(programs, 'program')}, so part of a large GPU stays idle."
    if call.time_ms and call.floor_ms:
        yield f"At the card's limit the call would take {call.floor_ms:.3g} ms."
