"""Nsight Compute's counters, as a class of kernel and a few lines."""

from collections.abc import Iterator
from typing import Literal

from kernelopt.jobs.records import CallProfile, Counters

Regime = Literal["near-optimal", "memory-bound", "compute-bound", "underutilized"]
NEAR_OPTIMAL = 80.0  # percent of either throughput
BUSY = 60.0  # under this, Nsight Compute blames latency
STALLS = {
    "long_scoreboard": "waiting for global memory",
    "short_scoreboard": "waiting for shared memory or special functions",
    "barrier": "at barriers",
    "wait": "on dependent instructions",
    "math_pipe_throttle": "on a full arithmetic pipe",
    "mio_throttle": "on a full queue for shared memory or special functions",
    "lg_throttle": "on a full queue of global accesses",
    "gmma": "waiting for the tensor cores",
    "drain": "waiting for stores at exit",
    "membar": "at memory fences",
    "no_instruction": "fetching instructions",
    "imc_miss": "on misses of the constant cache",
}


def regime(call: CallProfile, counters: Counters | None = None) -> Regime | None:
    """Of one kernel by its counters; without those, of the whole call by its share of the ceiling."""
    if counters:
        compute, memory = counters.compute_percent or 0.0, counters.memory_percent or 0.0
    elif call.time_ms and call.floor_ms:
        share = 100 * call.floor_ms / call.time_ms
        compute, memory = (share, 0.0) if call.bound == "compute" else (0.0, share)
    else:
        return None
    if max(compute, memory) > NEAR_OPTIMAL:
        return "near-optimal"
    if max(compute, memory) < BUSY:
        return "underutilized"
    return "compute-bound" if compute > memory else "memory-bound"


def readings(call: CallProfile, counters: Counters) -> Iterator[tuple[str, str]]:
    """Labelled rows."""
    c = counters
    shares = {
        "compute": c.compute_percent,
        "memory": c.memory_percent,
        "DRAM": c.dram_percent,
        "tensor cores": round(c.tensor_percent or 0) or None,
        "special functions": round(c.special_percent or 0) or None,
    }
    yield "class", str(regime(call, c))
    yield "of peak", ", ".join(f"{name} {share:.0f}%" for name, share in shares.items() if share is not None)
    if c.read_bytes is not None and c.written_bytes is not None:
        hits = f"; {c.l2_hit_percent:.0f}% L2 hits" if c.l2_hit_percent is not None else ""
        yield "DRAM", f"{megabytes(c.read_bytes)} read, {megabytes(c.written_bytes)} written{hits}"
    if c.occupancy_percent is not None and c.possible_occupancy_percent is not None:
        waves = f"; {c.waves:.3g} waves of programs" if c.waves else ""
        yield "occupancy", f"{c.occupancy_percent:.0f}% of a possible {c.possible_occupancy_percent:.0f}%{waves}"
    if c.stalls:
        causes = (f"{share:.0f}% {STALLS.get(name, name.replace('_', ' '))}" for name, share in c.stalls.items())
        yield "stalls", ", ".join(causes)
    for advice in c.advice:
        yield "rule", f"{advice.rule}, up to {advice.gain_percent:.0f}%: {advice.text}"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB" if count >= 1e8 else f"{count / 1e6:.3g} MB"
