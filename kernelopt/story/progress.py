"""The plot of speed-up over candidates, as places on the page."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelopt.story import wording
from kernelopt.story.records import Point, Story
from kernelopt.story.scales import Scale, Tick

LEFT, RIGHT, TOP, BOTTOM = 64, 948, 30, 310
STRIP = BOTTOM + 18  # where those go that have no time
HEADROOM = 1.14
NAMED_BAND = 76  # the width that "iteration 1" needs


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    point: Point
    label: str


@dataclass(frozen=True)
class Band:
    x: float
    width: float
    label: str


@dataclass(frozen=True)
class Progress:
    x: Scale
    y: Scale
    x_ticks: tuple[Tick, ...]
    y_ticks: tuple[Tick, ...]
    strip: float
    bands: tuple[Band, ...]
    marks: tuple[Mark, ...]
    best_so_far: str  # an SVG path
    verified: Mark | None

    @property
    def summit(self) -> float:
        """Above this a label hides no mark."""
        return min(mark.y for mark in (*self.marks, self.verified) if mark)


def progress(story: Story) -> Progress | None:
    points, timing = story.candidates, story.verified
    ratios = [point.search_ratio for point in points if point.search_ratio]
    if not ratios:
        return None
    x = Scale(0.5, len(points) + 0.5, LEFT, RIGHT)
    y = Scale(0, HEADROOM * max(1.0, *ratios, timing.speedup if timing else 0.0), BOTTOM, TOP)
    marks = tuple(Mark(x(p.candidate), y(p.search_ratio) if p.search_ratio else STRIP, p, _label(p)) for p in points)
    verified = None
    if timing and story.chosen:
        point = points[story.chosen.candidate - 1]
        verified = Mark(x(point.candidate), y(timing.speedup), point, f"{timing.speedup:.2f}x, verified by gate 4")
    bands, line = tuple(_bands(points, x)), _best_so_far(points, x, y)
    return Progress(x, y, x.ticks(whole=True), y.ticks("x"), STRIP, bands, marks, line, verified)


def _label(point: Point) -> str:
    fate = wording.search_time(point) if point.search_ms else point.status
    return f"candidate {point.candidate}: {', '.join(point.changes)}\n{fate}" + "; rejected" * point.rejected


def _bands(points: Sequence[Point], x: Scale) -> Iterator[Band]:
    for iteration, group in itertools.groupby(points, lambda point: point.iteration):
        numbers = [point.candidate for point in group]
        start, end = x(numbers[0] - 0.5), x(numbers[-1] + 0.5)
        label = "iteration " * (end - start >= NAMED_BAND) + str(iteration) if iteration else "tuner"
        yield Band(start, round(end - start, 1), label)


def _best_so_far(points: Sequence[Point], x: Scale, y: Scale) -> str:
    best, path = 1.0, f"M{x.start},{y(1)}"
    for point in points:
        if point.search_ratio and point.search_ratio > best and not point.rejected:
            best = point.search_ratio
            path += f"H{x(point.candidate)}V{y(best)}"
    return f"{path}H{x.end}"
