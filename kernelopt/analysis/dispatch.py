"""Where a model's time goes, in words."""

import collections
import itertools
from dataclasses import dataclass

from kernelopt.exports.reading import LAYOUTS_BY_RANK
from kernelopt.jobs.model import Capture, Options, Step

WORTH_IT = 0.03  # of a model's time, as gate 4 asks
KINDS = {"kernel": "generated kernels", "other": "PyTorch's own kernels"}


def shares(capture: Capture) -> dict[str, float]:
    """Of the time of a call, largest first."""
    times = collections.defaultdict[str, float](float)
    for step in capture.steps:
        times[KINDS.get(step.kind, step.library)] += step.time_ms
    times["code that torch.compile leaves to eager PyTorch"] = capture.outside_ms
    scale = capture.busy_ms / (sum(times.values()) or 1.0)  # the marks between steps take time too
    times = collections.defaultdict(float, {name: time_ms * scale for name, time_ms in times.items()})
    times["waiting for the host"] = max(capture.time_ms - capture.busy_ms, 0.0)
    total = sum(times.values()) or 1.0
    return {name: times[name] / total for name in sorted(times, key=lambda name: -times[name])}


def summary(capture: Capture) -> str:
    (first, most), *others = shares(capture).items()
    rest = (f"{share:.0%} in {name}" for name, share in others if share >= 0.01)
    return ", ".join([f"{most:.0%} of the time is in {first}", *rest])


def spare_ms(capture: Capture) -> float:
    """What the generated kernels could save at most: each at its floor, and none writing what the next reads."""
    total = 0.0
    for graph in capture.graphs:
        for step, following in itertools.zip_longest(graph.steps, graph.steps[1:]):
            written = {each.buffer for each in step.arguments if each.access != "read"}
            feeds = following and following.kind == "kernel" and written & {each.buffer for each in following.arguments}
            total += step.time_ms if step.kind == "kernel" and feeds else step.spare_ms
    return total


def other_layouts(capture: Capture) -> list[list[Options]]:
    """For each kind of convolution in the model. Of each list, at most one differs from Inductor's own choice."""
    ranks = {step.rank for step in capture.steps}
    return [list(layouts.values()) for rank, layouts in LAYOUTS_BY_RANK.items() if rank in ranks]


def nothing_to_gain(capture: Capture) -> str | None:
    """Why, if so. Only trying tells what another layout does for a convolution."""
    saved_ms = spare_ms(capture)
    least_ms = min(capture.time_with(cuda_graphs, saved_ms) for cuda_graphs in (False, True))
    if other_layouts(capture) or least_ms < (1 - WORTH_IT) * capture.time_ms:
        return None
    at_floor = any(step.kind == "kernel" and step.time_ms > WORTH_IT * capture.time_ms for step in capture.steps)
    return summary(capture) + ", and the generated kernels are at their floor" * at_floor


@dataclass(frozen=True)
class LineCost:
    """The steps that one line of a model has a part in. A fused kernel counts for each of its lines."""

    line: int
    steps: tuple[Step, ...]

    @property
    def time_ms(self) -> float:
        return sum(step.time_ms for step in self.steps)


def by_line(capture: Capture) -> list[LineCost]:
    lines = sorted({line for step in capture.steps for line in step.lines})
    return [LineCost(line, tuple(step for step in capture.steps if line in step.lines)) for line in lines]
