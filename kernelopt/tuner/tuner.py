"""The tuner's step function: one launch after another, each on top of the best edit of those before it."""

import functools
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.pins import repinned
from kernelopt.jobs.records import Edit
from kernelopt.search.proposer import Candidate, Done, History, Pending, Propose
from kernelopt.source.uses import Place
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.combining import combinations
from kernelopt.tuner.faults import Warn, dropped_on_fault
from kernelopt.tuner.hotspots import Hotspot, Shape, find_hotspots, shapes_of
from kernelopt.tuner.moves import PROGRESS, next_moves
from kernelopt.tuner.render import Rendered, render
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import Family, families, is_exhausted
from kernelopt.tuner.standings import Standing, Tried, slows, times_of

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Space:
    shape: Shape
    site: Site
    families: dict[str, Family]


class Tuner:
    def __init__(self, target: TritonTarget, warn: Warn = LOG.warning, short: bool = False) -> None:
        """A short tuning keeps the kernel's layout, and takes at most two steps from the launch as it is written."""
        self._target, self._say, self._short = target, warn, short
        self._warnings: list[str] = []
        self._spaces: dict[tuple[int, str], list[_Space]] = {}

    def step(self, history: History) -> Propose | Pending | Done:
        if any(attempt.trial is None for attempt in history.attempts):
            return Pending()
        hotspots = find_hotspots(self._target, history.profile)
        reached = max((attempt.candidate.state["hotspot"] for attempt in history.attempts), default=0)
        for number in range(reached, len(hotspots)):
            if candidates := tuple(self._candidates(history, number, hotspots[number])):
                return Propose(candidates)
        if history.attempts:
            return Done("the search converged" if history.profile.time_ms else "there is no GPU")
        if self._warnings:
            raise KernelOptError(f"cannot tune {self._target.label}: the tuner failed on every edit that it tried")
        spaces = [each for spaces in self._spaces.values() for each in spaces]
        exhausted = all(is_exhausted(each.site) for each in spaces)
        if history.profile.time_ms and exhausted:
            return Done("its autotuner has timed every config that its guards allow the tuner, and no rewrite applies")
        if history.profile.time_ms or not (exhausted or any(each.families for each in spaces)):
            raise KernelOptError(
                f"cannot tune {self._target.label}: its parameters are chosen by code that the tuner must not "
                "second-guess (heuristics, a guarded or imported autotune list, a function that makes the kernel, or a "
                "launch that may be of another kernel), and no rewrite applies"
            )
        return Done("there is no GPU to time on, and the compiler shows nothing that the tuner can mend")

    def _warn(self, message: str) -> None:
        """Once, although many points may share a fault."""
        if message not in self._warnings:
            self._warnings.append(message)
            self._say(message)

    def _candidates(self, history: History, number: int, hotspot: Hotspot) -> Iterator[Candidate]:
        profile, base_number = history.profile, _best_before(history, number)
        earlier = None if base_number is None else history.attempts[base_number]
        # With the profile's pins, or the autotuners that an edit leaves alone would be timed on their first configs.
        base = earlier.candidate if earlier else Candidate(Edit(pins=profile.pins), ())
        spaces = self._spaces_of(history, number, hotspot, base)
        standings = [_standing(history, number, rank, space) for rank, space in enumerate(spaces)]
        site, tuned = spaces[0].site, sum(space.shape.is_tuned for space in spaces)

        def written(
            what: str, write: Callable[[], Rendered | None], parent: int | None, **state: Any
        ) -> Iterator[Candidate]:
            rendered = None
            with dropped_on_fault(what, site, self._warn):
                rendered = write()
            if rendered:
                prefix = f"{site.kernel.name}: " if number else ""
                added = [[hotspot.place.path, hotspot.place.index, rendered.new_launches]] * bool(rendered.new_launches)
                yield Candidate(
                    Edit(
                        self._target.overlay(base.edit.files, rendered.texts), repinned(base.edit.pins, rendered.pins)
                    ),
                    changes=(*base.changes, *(prefix + change for change in rendered.changes)),
                    parent=parent,
                    complexity=base.complexity + rendered.complexity,
                    state={"hotspot": number, "added": [*base.state.get("added", ()), *added], **state},
                )

        known = [attempt.candidate.edit for attempt in history.attempts]
        for write in combinations(profile, [space.site for space in spaces], standings, times_of(profile, earlier)):
            yield from (
                each for each in written("an edit for several shapes", write, base_number) if each.edit not in known
            )
        for rank, standing in enumerate(standings):
            for move in next_moves(profile, standing, base_number, self._short, tuned):
                write, name = functools.partial(render, move.family, move.point), move.family.name
                yield from written(
                    f"a candidate ({name})", write, move.parent, shape=rank, family=name, point=move.point
                )

    def _spaces_of(self, history: History, number: int, hotspot: Hotspot, base: Candidate) -> list[_Space]:
        if (key := (number, json.dumps(base.edit.files))) not in self._spaces:
            project, place = self._target.project(base.edit.files), _moved(hotspot.place, base)
            spaces = []
            for shape in shapes_of(project, place, hotspot.launches, history.profile):
                site = Site(project, place, shape.seen)
                found = families(site, hotspot.owns_kernel, self._warn) if shape.is_tuned else ()
                spaces.append(_Space(shape, site, {family.name: family for family in found}))
            self._spaces[key] = spaces
        return self._spaces[key]


def _moved(place: Place, base: Candidate) -> Place:
    """A size rule further up has made several launches of one."""
    added = base.state.get("added", ())
    return Place(
        place.path, place.index + sum(n for path, index, n in added if path == place.path and index < place.index)
    )


def _standing(history: History, hotspot: int, rank: int, space: _Space) -> Standing:
    tried = []
    for number, attempt in enumerate(history.attempts):
        state = attempt.candidate.state
        if (state["hotspot"], state.get("shape", 0)) == (hotspot, rank) and state.get("family") in space.families:
            times, distinct = (
                times_of(history.profile, attempt),
                bool(attempt.trial and attempt.trial.status == "timed"),
            )
            tried.append(Tried(number, attempt.step, space.families[state["family"]], state["point"], times, distinct))
    return Standing(space.shape, space.families, tried)


def _best_before(history: History, number: int) -> int | None:
    """The attempt that this hotspot builds on: the best of the earlier ones, if it gained and no call lost."""
    profile = history.profile
    times = {
        index: attempt.time_ms
        for index, attempt in enumerate(history.attempts)
        if attempt.candidate.state["hotspot"] < number and attempt.time_ms
        if attempt.time_ms * PROGRESS < (profile.time_ms or 0.0)
        and not slows(profile, times_of(profile, attempt) or ())
    }
    return min(times, key=times.__getitem__, default=None)
