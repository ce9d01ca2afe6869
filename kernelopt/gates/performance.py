"""Gate 4: whether the candidate is faster, beyond doubt."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

from kernelopt.gates.verdict import Speed
from kernelopt.jobs.records import Finding, Laps, Race

REQUIRED = 1.03  # of the lower confidence bound; also the most by which any one call may slow down
# Two processes time one 7 µs kernel up to 0.5 µs apart, round after round, which no interval over the rounds sees.
LEAST_GAIN_MS = 0.001
CONFIDENCE = 0.95
# The judge's clock also sees the cache flush and the messages, so it need only show half of the gain, give or take.
CLOCK_SHARE = 0.5
CLOCK_NOISE = 0.03
LAUNCHER_NOISE = 1.15  # between two processes that run the same launcher


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """A confidence interval for the median from order statistics, which assumes nothing about the noise."""
    ordered, count = sorted(samples), len(samples)
    dropped, tail = -1, 0.0
    while (tail := tail + math.comb(count, dropped + 1) / 2**count) <= (1 - CONFIDENCE) / 2:
        dropped += 1
    return (ordered[dropped], ordered[-1 - dropped]) if dropped >= 0 else (0.0, math.inf)


def _rounds(side: Sequence[Laps], field: str) -> list[float]:
    weighted = ([laps.weight * time_ms for time_ms in getattr(laps, field)] for laps in side)
    return [sum(times) for times in zip(*weighted, strict=True)]


def _median(side: Sequence[Laps], field: str) -> float:
    return statistics.median(_rounds(side, field))


def _undisturbed(side: Sequence[Laps]) -> float:
    """By the judge's clock. A busy host only ever adds to it, and can do so in most rounds."""
    rounds = sorted(_rounds(side, "wall_ms"))
    return rounds[len(rounds) // 4]


def _ratios(baseline: Sequence[Laps], candidate: Sequence[Laps]) -> list[float]:
    return [b / c for b, c in zip(_rounds(baseline, "kernel_ms"), _rounds(candidate, "kernel_ms"), strict=True)]


def judge_performance(race: Race, floor_ms: float | None, provisos: Sequence[str] = ()) -> tuple[Finding, Speed | None]:
    """There is no speed where the timings cannot be believed."""
    if race.outputs.status != "passed":
        return dataclasses.replace(race.outputs, detail=f"the timed calls' results: {race.outputs.detail}"), None
    ratios = _ratios(race.baseline, race.candidate)
    kernel_ms, launcher_ms = (
        (_median(race.baseline, field), _median(race.candidate, field)) for field in ("kernel_ms", "launcher_ms")
    )
    speed = Speed(statistics.median(ratios), *median_interval(ratios), *kernel_ms, *launcher_ms, tuple(provisos))
    gain_ms = speed.baseline_ms - speed.candidate_ms
    wall_ms = _undisturbed(race.baseline)
    wall_gain_ms = wall_ms - _undisturbed(race.candidate)
    if speed.low > REQUIRED and wall_gain_ms < CLOCK_SHARE * gain_ms - CLOCK_NOISE * wall_ms:
        detail = f"the GPU's timer shows {gain_ms:.3f} ms saved a call, but the judge's own clock {wall_gain_ms:.3f} ms"
        return Finding("failed", detail), None

    figures = f"{speed.speedup:.3f}x ({CONFIDENCE:.0%} interval {speed.low:.3f}-{speed.high:.3f})"
    for number, (baseline, candidate) in enumerate(zip(race.baseline, race.candidate, strict=True), 1):
        ratio = statistics.median(_ratios([baseline], [candidate]))
        loss_ms = statistics.median(candidate.kernel_ms) - statistics.median(baseline.kernel_ms)
        if len(race.baseline) > 1 and ratio < 1 / REQUIRED and loss_ms > LEAST_GAIN_MS:
            return Finding("failed", f"{figures} in all, but call {number} is {1 / ratio - 1:.0%} slower"), speed
    if speed.candidate_launcher_ms > LAUNCHER_NOISE * max(speed.baseline_launcher_ms, speed.baseline_ms):
        launcher = f"{speed.baseline_launcher_ms:.3f} to {speed.candidate_launcher_ms:.3f} ms"
        return Finding("failed", f"{figures} on the GPU, but the launcher goes from {launcher} and holds it up"), speed
    if speed.low <= REQUIRED:
        return Finding("failed", f"{figures}; the lower bound must be over {REQUIRED}"), speed
    if (speed.low - 1) * speed.candidate_ms <= LEAST_GAIN_MS * len(race.baseline):
        return Finding(
            "failed", f"{figures}, but a gain of under {LEAST_GAIN_MS * 1e3:g} µs a call may be noise"
        ), speed
    detail = f"{figures} over {len(ratios)} alternating rounds with a cold L2{speed.caveat}"
    if floor_ms and speed.candidate_ms < floor_ms / 1.15:
        detail += (
            f"; suspect: that is well under the floor of {floor_ms:.3f} ms, so it skips some of the baseline's work"
        )
    return Finding("passed", detail), speed
