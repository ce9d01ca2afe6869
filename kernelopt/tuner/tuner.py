"""The tuner's step function: a spread of points in each family, then hill climbing, one launch after another."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.jobs.pins import repinned
from kernelopt.jobs.records import Edit, Launch, Profile
from kernelopt.search.proposer import Candidate, Done, History, Pending, Propose
from kernelopt.source.uses import Place
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.faults import Warn, dropped_on_fault
from kernelopt.tuner.hotspots import Hotspot, find_hotspots
from kernelopt.tuner.render import render
from kernelopt.tuner.rewrites import REFINEMENTS
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import Family, Point, families

AT_CEILING = 0.97  # from here on, one short look is enough
PROGRESS = 1.005
PATIENCE = 2  # steps without progress
CLIMBERS = 3
RIVAL = 1.15  # a set of rewrites whose best is within this of the leader goes on climbing too
SHORT_STEPS = 2
SHORT_PROGRESS = 1.02  # of the first step, for there to be a second
UNTIMED_SEEDS = 3
WIDEST_LOAD = 128
LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Move:
    family: Family
    point: Point
    parent: int | None


class Tuner:
    def __init__(self, target: TritonTarget, warn: Warn = LOG.warning, short: bool = False) -> None:
        """A short tuning keeps the kernel's layout, and takes at most two steps from the launch as it is written."""
        self._target, self._say, self._short = target, warn, short
        self._warnings: list[str] = []
        self._families: dict[tuple[Place, str, str], dict[str, Family]] = {}

    def step(self, history: History) -> Propose | Pending | Done:
        if any(attempt.trial is None for attempt in history.attempts):
            return Pending()
        hotspots = find_hotspots(self._target, history.profile)
        reached = max((attempt.candidate.state["hotspot"] for attempt in history.attempts), default=0)
        for number in range(reached, len(hotspots)):
            if candidates := self._candidates(history, number, hotspots[number]):
                return Propose(candidates)
        if history.attempts:
            return Done("the search converged" if history.profile.time_ms else "there is no GPU")
        if self._warnings:
            raise KernelOptError(f"cannot tune {self._target.label}: the tuner failed on every edit that it tried")
        if history.profile.time_ms:
            raise KernelOptError(
                f"cannot tune {self._target.label}: its configs are chosen by code that the tuner must not "
                "second-guess (heuristics, or a guarded or imported autotune list), and no rewrite applies"
            )
        return Done("there is no GPU to time on, and the compiler shows nothing that the tuner can mend")

    def _warn(self, message: str) -> None:
        """Once, although many points may share a fault."""
        if message not in self._warnings:
            self._warnings.append(message)
            self._say(message)

    def _candidates(self, history: History, number: int, hotspot: Hotspot) -> tuple[Candidate, ...]:
        own = {i: a for i, a in enumerate(history.attempts) if a.candidate.state["hotspot"] == number}
        base = _best_before(history, number)
        base_candidate = history.attempts[base].candidate if base is not None else _baseline(history.profile)
        space = self._space(hotspot, base_candidate)
        if not history.profile.time_ms:
            moves = [] if own else _untimed_moves(space, hotspot.seen)
        elif self._short:
            moves = _short_moves(history, space, list(own), base)
        elif own:
            moves = _climb(history, space, list(own))
        else:
            moves = [
                _Move(family, point, base) for family in space.values() for point in _opening(family, history.profile)
            ]
        tried = {_key(a.candidate.state["family"], a.candidate.state["point"]) for a in own.values()}
        tried |= {_key(family.name, family.origin) for family in space.values() if not family.layout}
        fresh = {key: move for move in moves if (key := _key(move.family.name, move.point)) not in tried}
        return tuple(self._rendered(list(fresh.values()), number, base_candidate))

    def _space(self, hotspot: Hotspot, base: Candidate) -> dict[str, Family]:
        files = base.edit.files
        if (key := (hotspot.place, hotspot.seen.kernel, json.dumps(files))) not in self._families:
            site = Site(self._target.project(files), hotspot.place, hotspot.seen)
            self._families[key] = {family.name: family for family in families(site, hotspot.owns_kernel, self._warn)}
        return self._families[key]

    def _rendered(self, moves: Sequence[_Move], number: int, base: Candidate) -> Iterator[Candidate]:
        for move in moves:
            rendered = None
            with dropped_on_fault(f"a candidate ({move.family.name})", move.family.site, self._warn):
                rendered = render(move.family, move.point)
            if rendered:
                prefix = f"{move.family.site.kernel.name}: " if number else ""
                yield Candidate(
                    Edit(
                        self._target.overlay(base.edit.files, rendered.texts), repinned(base.edit.pins, rendered.pins)
                    ),
                    changes=(*base.changes, *(prefix + change for change in rendered.changes)),
                    parent=move.parent,
                    complexity=base.complexity + rendered.complexity,
                    state={"hotspot": number, "family": move.family.name, "point": move.point},
                )


def _baseline(profile: Profile) -> Candidate:
    """With its pins, or the autotuners that an edit leaves alone would be timed on their first configs."""
    return Candidate(Edit(pins=profile.pins), ())


def _key(family: str, point: Point) -> str:
    return json.dumps([family, point], sort_keys=True)


def _structure(candidate: Candidate) -> tuple[str, ...]:
    """Which rewrites it has, whatever their settings."""
    point = candidate.state["point"]
    return (candidate.state["family"], *(rewrite.name for rewrite in REFINEMENTS if point.get(rewrite.name)))


def _best_before(history: History, number: int) -> int | None:
    """The attempt that this hotspot builds on: the best of the earlier ones, if it gained anything."""
    limit_ms = (history.profile.time_ms or 0.0) / PROGRESS
    times = {
        i: a.time_ms for i, a in enumerate(history.attempts) if a.candidate.state["hotspot"] < number and a.time_ms
    }
    return min((index for index in times if times[index] < limit_ms), key=times.__getitem__, default=None)


def _at_ceiling(profile: Profile, time_ms: float | None) -> bool:
    return (profile.share(time_ms) or 0.0) >= AT_CEILING


def _opening(family: Family, profile: Profile) -> list[Point]:
    # As many as the compilers get through in a few seconds.
    count = 8 if _at_ceiling(profile, profile.time_ms) else min(max(3 * profile.machine.cpus, 12), 48)
    near = [] if family.layout else family.neighbours(family.origin)
    return [*near, *family.seeds(count * 3 // 2 if family.has_dots else count)]


def _climb(history: History, space: dict[str, Family], own: list[int]) -> list[_Move]:
    attempts, profile = history.attempts, history.profile
    times = {index: time_ms for index in own if (time_ms := attempts[index].time_ms)}
    if not times:
        return []
    ranked = sorted(times, key=times.__getitem__)
    best_ms, baseline_ms = times[ranked[0]], profile.time_ms or 0.0
    last_step = attempts[own[-1]].step
    earlier = [times[index] for index in times if attempts[index].step <= last_step - PATIENCE]
    if earlier and best_ms * PROGRESS > min(earlier):
        return []
    if _at_ceiling(profile, baseline_ms) and best_ms * 1.02 > baseline_ms:
        return []
    distinct = [index for index in ranked if (trial := attempts[index].trial) and trial.status == "timed"]
    leaders = {
        _structure(attempts[index].candidate): index for index in reversed(distinct) if times[index] < RIVAL * best_ms
    }
    climbers = sorted(
        {*distinct[:CLIMBERS], *sorted(leaders.values(), key=times.__getitem__)[:CLIMBERS]}, key=times.__getitem__
    )
    moves = []
    for index in climbers:
        family, point = space[attempts[index].candidate.state["family"]], attempts[index].candidate.state["point"]
        moves += [_Move(family, near, index) for near in family.neighbours(point)]
    return moves


def _short_moves(history: History, space: dict[str, Family], own: list[int], base: int | None) -> list[_Move]:
    attempts = history.attempts
    family = next((family for family in space.values() if not family.layout), None)
    if family is None or len({attempts[index].step for index in own}) >= SHORT_STEPS:
        return []
    if not own:
        return [_Move(family, near, base) for near in family.neighbours(family.origin)]
    best = min(own, key=lambda index: attempts[index].time_ms or math.inf)
    if (attempts[best].time_ms or math.inf) * SHORT_PROGRESS > (history.profile.time_ms or 0.0):
        return []
    return [_Move(family, near, best) for near in family.neighbours(attempts[best].candidate.state["point"])]


def _untimed_moves(space: dict[str, Family], seen: Launch) -> list[_Move]:
    """With no GPU only spills and narrow loads can be seen to improve, so a few likely points are enough."""
    if seen.binary is None or (seen.binary.spill_bytes == 0 and seen.binary.load_bits >= WIDEST_LOAD):
        return []
    moves = []
    for family in space.values():
        plain = family.plain | ({"aligned": 1} if "aligned" in family.plain else {})
        points = {_key("", point | plain): point | plain for point in [family.origin, *family.seeds(200)]}
        usual = sorted(filter(family.is_promising, points.values()), key=lambda point: _oddness(family, point))
        moves += [_Move(family, point, None) for point in usual[:UNTIMED_SEEDS]]
    return sorted(moves, key=lambda move: _oddness(move.family, move.point))


def _oddness(family: Family, point: Point) -> float:
    """How far a point is from what an engineer would try first: 16 elements a thread, and 4 or 8 warps."""
    warps, per_thread = point.get("num_warps", 4), family.per_thread(point)
    changed = sum(point[name] != family.origin[name] for name in point)
    return max(per_thread / 16, 16 / per_thread) + max(warps / 8, 4 / warps) + changed / 10
