"""The candidates for one launch: a family for each layout, and within it a point for each setting of its knobs."""

import functools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from kernelopt.tuner.autotune_edit import placement
from kernelopt.tuner.config_grid import guarded_grid, guarded_knobs, is_listed
from kernelopt.tuner.faults import Warn, dropped_on_fault
from kernelopt.tuner.guards import conditions, may_grow
from kernelopt.tuner.options import current_groups, current_options
from kernelopt.tuner.rewrites import LAYOUTS, REFINEMENTS
from kernelopt.tuner.rewrites.base import Rewrite, powers_of_two
from kernelopt.tuner.site import Site
from kernelopt.tuner.tiles import Tile, find_tiles

Point = dict[str, int]  # a knob's name to its setting; 0 turns a rewrite off
WARPS = (1, 2, 4, 8, 16, 32)
STAGES = (1, 2, 3, 4, 5, 6)
GROUPS = (1, 4, 8, 16, 32)
DRAWS = 3000
FULLEST_THREAD = 128  # elements, of 255 registers


@dataclass(frozen=True)
class Family:
    site: Site
    layout: Rewrite | None
    knobs: dict[str, tuple[int, ...]]
    origin: Point  # the baseline's settings, or those nearest to them
    tiles: tuple[Tile, ...]
    has_dots: bool

    @property
    def name(self) -> str:
        return self.layout.name if self.layout else "as written"

    @functools.cached_property
    def plain(self) -> Point:
        """Each of the family's refinements, turned off."""
        return {rewrite.name: 0 for rewrite in REFINEMENTS if rewrite.name in self.knobs}

    @functools.cached_property
    def guarded_tiles(self) -> tuple[Tile, ...]:
        """The tiles as they can be written when a rewrite puts a condition on the launch."""
        return tuple(find_tiles(self.site, guarded=True)) if self.tiles else ()

    @functools.cached_property
    def _held(self) -> list[str]:
        """The extents of what a program holds in registers: with tl.dot, the accumulator's."""
        looped = {tile.name for tile in self.tiles if not tile.across_programs} if self.has_dots else set()
        return [name for name in self.site.extents if name not in looped]

    def per_thread(self, point: Point) -> float:
        if self.layout:
            elements = self.layout.elements(self.site, point[self.layout.name])
        else:
            elements = math.prod(point.get(name) or self.site.number(name) or 1 for name in self._held)
        return elements / (32 * point.get("num_warps", 4))

    def _fullest(self, point: Point) -> float:
        """The elements a thread in the largest tile. With tl.dot that may be an operand or an intermediate product."""
        sizes = sorted(point.get(name) or self.site.number(name) or 1 for name in self.site.extents)
        operand = math.prod(sizes[-2:]) / (32 * point.get("num_warps", 4)) if self.has_dots else 0.0
        return max(operand, self.per_thread(point))

    def is_plausible(self, point: Point) -> bool:
        """Far more than fits in registers only keeps the compiler busy."""
        return self._fullest(point) <= max(FULLEST_THREAD, 0.0 if self.layout else self._fullest(self.origin))

    def is_promising(self, point: Point) -> bool:
        """At least one 128-bit load a thread, and no spills to be expected."""
        if not self.has_dots:
            return 16 // self.site.seen.itemsize <= self.per_thread(point) <= 64
        return (
            point.get("num_warps", 4) in (4, 8)
            and 2 <= point.get("num_stages", 3) <= 4
            and all(point[tile.name] >= 32 for tile in self.tiles)
            and self.per_thread(point) >= 32
            and self._fullest(point) <= FULLEST_THREAD
        )

    def is_listed(self, point: Point) -> bool:
        """Whether it is no more than a config that the kernel has."""
        chosen = self.site.seen.config
        if chosen is None or any(point[name] for name in self.plain):
            return False
        return is_listed(self.site, chosen | {name: point[name] for name in point.keys() & chosen.keys()})

    def seeds(self, count: int) -> list[Point]:
        """A spread of promising points, the same in every run."""
        draw, found = random.Random(0), {}
        for _ in range(DRAWS):
            point = {name: draw.choice(settings) for name, settings in self.knobs.items()}
            chosen = draw.choice([None, *self.plain])  # refinements are tried one at a time, and combined by climbing
            point |= {name: 0 if name != chosen else draw.choice(self.knobs[name][1:]) for name in self.plain}
            if self.is_promising(point) and not self.is_listed(point):
                found[tuple(point.values())] = point
                if len(found) == count:
                    break
        return list(found.values())

    def neighbours(self, point: Point) -> list[Point]:
        steps = {name: [self._step(point, name, way) for way in (-1, 1)] for name in self.knobs}
        sizes = [tile.name for tile in self.tiles] + ([self.layout.name] if self.layout else [])
        moves = [move for both in steps.values() for move in both]
        for name in sizes:
            # The same work a thread, in a larger or smaller program; and the same area in another shape.
            moves += [a | b for a, b in zip(steps[name], steps.get("num_warps", ()), strict=False) if a and b]
            moves += [
                steps[name][1] | steps[other][0]
                for other in sizes
                if other != name and steps[name][1] and steps[other][0]
            ]
        for rewrite in REFINEMENTS:
            settings = self.knobs.get(rewrite.name, ())
            switched_on = settings[1:3][-1:] if rewrite.ordered else settings[1:]
            moves += [{rewrite.name: setting} for setting in (*settings[:1], *switched_on)]
            moves += [self.plain | {rewrite.name: setting} for setting in switched_on]
        return [near for move in moves if (near := point | move) != point and self.is_plausible(near)]

    def _step(self, point: Point, name: str, way: int) -> Point:
        """To the next setting that the kernel's autotuner has not timed already."""
        settings = self.knobs[name][::way]
        further = ({name: setting} for setting in settings[settings.index(point[name]) + 1 :])
        return next((move for move in further if not self.is_listed(point | move)), {})


def families(site: Site, rewrite: bool, warn: Warn) -> Iterator[Family]:
    """`rewrite` is false where another launch of the kernel has the say over its body."""
    for layout in (None, *(LAYOUTS if rewrite and site.is_rewritable else ())):
        family = None
        with dropped_on_fault(f"the rewrite '{layout.name}'" if layout else "the launch as written", site, warn):
            family = _family(site, layout, rewrite and site.is_rewritable, warn)
        if family:
            yield family


def is_exhausted(site: Site) -> bool:
    """Of a launch with no candidate: whether that is because its autotuner has timed all that the tuner may try."""
    if site.seen.config is None or not (guarded_grid(site) or placement(site)):
        return False
    if placement(site):
        return True
    has_dots = bool(site.seen.binary and site.seen.binary.dots)
    return current_options(site, has_dots).keys() <= guarded_knobs(site) and not find_tiles(site, guarded=False)


def _family(site: Site, layout: Rewrite | None, refine: bool, warn: Warn) -> Family | None:
    has_dots = bool(site.seen.binary and site.seen.binary.dots)
    # An autotuner that the kernel's decorators do not show, or one that the launch goes round, leaves nothing to set.
    tuned = site.seen.config is not None
    settable = tuned and placement(site) is not None if site.autotune else not tuned and site.takes_arguments
    settings = tuple(layout.choices(site)) if layout and settable else ()
    if layout and not settings:
        return None
    tiles: list[Tile] = []
    if settable and not layout:
        with dropped_on_fault("the block sizes", site, warn):
            tiles = find_tiles(site, guarded=bool(conditions(site)))
    knobs = {layout.name: settings} if layout else {tile.name: _sizes(site, tile, has_dots) for tile in tiles}
    origin = {layout.name: settings[-1]} if layout else {tile.name: tile.value for tile in tiles}
    options = current_options(site, has_dots) | (current_groups(site) if has_dots else {}) if settable else {}
    for name in [name for name in options if name not in guarded_knobs(site)]:
        knobs[name], origin[name] = _settings(site, name, options[name]), options[name]
    laid_out = layout.apply(site, settings[0]).site if layout else site
    for refinement in REFINEMENTS if refine else ():
        with dropped_on_fault(f"the rewrite '{refinement.name}'", site, warn):
            if choices := refinement.choices(laid_out):
                knobs[refinement.name], origin[refinement.name] = (0, *choices), 0
    return Family(site, layout, knobs, origin, tuple(tiles), has_dots) if knobs else None


def _sizes(site: Site, tile: Tile, has_dots: bool) -> tuple[int, ...]:
    smallest, largest = (16, 256) if has_dots else (64, 32768) if len(site.extents) == 1 else (4, 2048)
    largest = largest if tile.may_grow and may_grow(site, tile.name) else min(largest, tile.value)
    return tuple(sorted({tile.value, *powers_of_two(smallest, largest)}))


def _settings(site: Site, name: str, current: int) -> tuple[int, ...]:
    usual = {"num_warps": WARPS, "num_stages": STAGES}.get(name, GROUPS)
    capped = name == "num_stages" and not may_grow(site, name)
    return tuple(sorted({current, *(setting for setting in usual if setting < current or not capped)}))
