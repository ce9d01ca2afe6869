"""Where the baseline and the verified candidates stand against the card's limits, as places on the page.

Each is credited with the baseline's bytes and operations: that is the work to be done, and all that is counted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelopt.analysis.counters import megabytes
from kernelopt.jobs.records import Profile
from kernelopt.story.records import Story
from kernelopt.story.scales import Scale

LEFT, RIGHT, TOP, BOTTOM = 64, 948, 24, 300
BARS_LEFT, BAR_PITCH = 110, 38
MARGIN = 6  # the factor by which the axis goes past the ridge and the kernel
LINE = 17  # between labels


@dataclass(frozen=True)
class Runner:
    name: str
    kind: str  # for its style
    time_ms: float


@dataclass(frozen=True)
class Spot:
    runner: Runner
    x: float
    y: float
    label: str
    label_y: float


@dataclass(frozen=True)
class Roofline:
    x: Scale  # operations a byte
    y: Scale  # TFLOP/s
    roof: tuple[tuple[float, float], ...]  # its start, ridge and end
    spots: tuple[Spot, ...]
    notes: tuple[str, ...]

    @property
    def slope(self) -> float:
        """Of the memory roof, in degrees."""
        (left, low), (ridge, high), _ = self.roof
        return round(math.degrees(math.atan2(high - low, ridge - left)), 1)


@dataclass(frozen=True)
class Bandwidth:
    """For a kernel with no count of operations, and so no intensity."""

    x: Scale  # GB/s
    roof: float
    bottom: float
    spots: tuple[Spot, ...]
    notes: tuple[str, ...]


def limits(story: Story) -> Roofline | Bandwidth | None:
    profile = story.baseline
    if not (profile and profile.time_ms and profile.copy_gb_per_s and all(c.bytes_moved for c in profile.calls)):
        return None
    moved = round(sum(call.weight * (call.bytes_moved or 0) for call in profile.calls))
    runners = _runners(story, profile.time_ms)
    if profile.matmul_tflops and all(call.flops for call in profile.calls):
        return _roofline(profile, runners, moved, profile.copy_gb_per_s / 1e3, profile.matmul_tflops)
    return _bandwidth(profile, runners, moved, profile.copy_gb_per_s)


def _runners(story: Story, profiled_ms: float) -> list[Runner]:
    """No search timing is among them."""
    if not (story.chosen and story.verified):
        return [Runner("baseline", "baseline", profiled_ms)]
    alone = [each.timing for each in story.finalists if each.origin == "own" and each.timing and not each.chosen]
    return [
        Runner("baseline", "baseline", story.verified.baseline_ms),
        *(Runner("tuner alone", "own", timing.candidate_ms) for timing in alone[:1] if story.chosen.origin != "own"),
        Runner("result" if story.state == "finished" else "best so far", "result", story.verified.candidate_ms),
    ]


def _roofline(profile: Profile, runners: Sequence[Runner], moved: int, tb_per_s: float, peak: float) -> Roofline:
    flops = sum(call.weight * (call.flops or 0) for call in profile.calls)
    intensity, ridge = flops / moved, peak / tb_per_s
    rates = {runner: flops / runner.time_ms / 1e9 for runner in runners}
    x = Scale(min(intensity, ridge) / MARGIN, max(intensity, ridge) * MARGIN, LEFT, RIGHT, logarithmic=True)
    lowest, highest = min(x.low * tb_per_s, *rates.values()), max(peak, *rates.values())
    y = Scale(lowest / 1.5, highest * 1.5, BOTTOM, TOP, logarithmic=True)
    roof = ((x.start, y(x.low * tb_per_s)), (x(ridge), y(peak)), (x.end, y(peak)))
    ceiling, spots = min(peak, intensity * tb_per_s), list[Spot]()
    for runner, rate in sorted(rates.items(), key=lambda pair: -pair[1]):
        label_y = max(y(rate), (spots[-1].label_y if spots else y(ceiling)) + LINE)
        label = f"{rate:,.{0 if rate >= 100 else 1}f} TFLOP/s, {rate / ceiling:.0%} of the roof"
        spots.append(Spot(runner, x(intensity), y(rate), label, label_y))
    work = (
        f"All are credited with the baseline's work: {flops / 1e9:,.4g} GFLOP in tl.dot, padding included, on "
        f"{megabytes(moved)} of inputs and outputs, or {intensity:,.4g} operations a byte."
    )
    return Roofline(x, y, roof, tuple(spots), (work, *_caveats(profile)))


def _bandwidth(profile: Profile, runners: Sequence[Runner], moved: int, copy: float) -> Bandwidth:
    rates = [moved / runner.time_ms / 1e6 for runner in runners]
    x = Scale(0, 1.04 * max(copy, *rates), BARS_LEFT, RIGHT - 190)
    rows = [TOP + BAR_PITCH * (place + 0.7) for place in range(len(runners))]
    spots = tuple(
        Spot(runner, x(rate), row, f"{rate:,.0f} GB/s, {rate / copy:.0%} of a copy's", row)
        for runner, rate, row in zip(runners, rates, rows, strict=True)
    )
    work = (
        "This kernel's operations were not counted (only those of tl.dot can be), so it has no arithmetic intensity "
        f"and only the memory roof is shown. Each rate is the baseline's {megabytes(moved)} of inputs and outputs over "
        "the time."
    )
    return Bandwidth(x, x(copy), rows[-1] + 0.7 * BAR_PITCH, spots, (work, *_caveats(profile)))


def _caveats(profile: Profile) -> list[str]:
    unsure = "The roof may not be this kernel's limit: it skips some of those bytes, or its arithmetic is not counted."
    summed = f"Figures are summed over the workload's {len(profile.calls)} calls."
    return [unsure] * (profile.floor_ms is None) + [summed] * (len(profile.calls) > 1)
