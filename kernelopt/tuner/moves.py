"""Which points to try next for one shape: a spread in each family, then hill climbing."""

import json
import math
from dataclasses import dataclass

from kernelopt.jobs.records import Profile
from kernelopt.tuner.hotspots import WORTHWHILE_SHARE, weighted_ms
from kernelopt.tuner.rewrites import REFINEMENTS
from kernelopt.tuner.space import Family, Point
from kernelopt.tuner.standings import Standing, Tried, times_of, weighted

AT_CEILING = 0.97  # from here on, one short look is enough
PROGRESS = 1.005
PATIENCE = 2  # steps without progress
CLIMBERS = 3
RIVAL = 1.15  # a set of rewrites whose best is within this of the leader goes on climbing too
MOST_CALLS = 4  # whose own best points climb
SHORT_STEPS = 2
SHORT_PROGRESS = 1.02  # of the first step, for there to be a second
UNTIMED_SEEDS = 3
WIDEST_LOAD = 128


@dataclass(frozen=True)
class Move:
    family: Family
    point: Point
    parent: int | None


def next_moves(profile: Profile, standing: Standing, base: int | None, short: bool, shapes: int) -> list[Move]:
    """Only new ones. The opening is shared out among the `shapes` that are tuned side by side."""
    families = standing.families.values()
    if not profile.time_ms:
        moves = [] if standing.tried else _untimed_moves(standing)
    elif short:
        moves = _short_moves(profile, standing, base)
    elif standing.tried:
        moves = _climb(profile, standing)
    else:
        moves = [Move(family, point, base) for family in families for point in _opening(family, profile, shapes)]
    known = {_key(each.family, each.point) for each in standing.tried}
    known |= {_key(family, family.origin) for family in families if not family.layout}
    return list({key: move for move in moves if (key := _key(move.family, move.point)) not in known}.values())


def _key(family: Family, point: Point) -> str:
    return json.dumps([family.name, point], sort_keys=True)


def _structure(tried: Tried) -> tuple[str, ...]:
    """Which rewrites it has, whatever their settings."""
    return (tried.family.name, *(rewrite.name for rewrite in REFINEMENTS if tried.point.get(rewrite.name)))


def _at_ceiling(profile: Profile) -> bool:
    return (profile.share(profile.time_ms) or 0.0) >= AT_CEILING


def _baseline_ms(profile: Profile, standing: Standing) -> float:
    return weighted(profile, times_of(profile, None) or (), standing.shape.launches)


def _opening(family: Family, profile: Profile, shapes: int) -> list[Point]:
    # As many as the compilers get through in a few seconds.
    count = 8 if _at_ceiling(profile) else max(min(3 * profile.machine.cpus, 48) // shapes, 12)
    near = [] if family.layout else family.neighbours(family.origin)
    return [*near, *family.seeds(count * 3 // 2 if family.has_dots else count)]


def _climb(profile: Profile, standing: Standing) -> list[Move]:
    timed, calls = standing.timed, standing.shape.launches
    if not timed:
        return []

    def envelope_ms(among: list[Tried]) -> float:
        """If each call had its own best point."""
        return sum(min(each.ms(profile, [call]) for each in among) for call in calls)

    earlier = [each for each in timed if each.step <= standing.tried[-1].step - PATIENCE]
    if earlier and envelope_ms(timed) * PROGRESS > envelope_ms(earlier):
        return []
    if _at_ceiling(profile) and envelope_ms(timed) * 1.02 > _baseline_ms(profile, standing):
        return []
    times = {each: each.ms(profile, calls) for each in timed}
    distinct = sorted((each for each in timed if each.is_distinct), key=times.__getitem__)
    leaders = {_structure(each): each for each in reversed(distinct) if times[each] < RIVAL * min(times.values())}
    climbers = {*distinct[:CLIMBERS], *sorted(leaders.values(), key=times.__getitem__)[:CLIMBERS]}
    for call in _calls_that_matter(profile, standing):
        climbers.update(sorted(distinct, key=lambda each: each.ms(profile, [call]))[:1])
    return [
        Move(each.family, near, each.number)
        for each in distinct
        if each in climbers
        for near in each.family.neighbours(each.point)
    ]


def _calls_that_matter(profile: Profile, standing: Standing) -> list[int]:
    times = {call: weighted_ms(profile, {call: launches}) for call, launches in standing.shape.launches.items()}
    ranked = sorted(times, key=lambda call: -times[call])[:MOST_CALLS]
    return [call for call in ranked if times[call] >= WORTHWHILE_SHARE * sum(times.values())]


def _short_moves(profile: Profile, standing: Standing, base: int | None) -> list[Move]:
    family = next((family for family in standing.families.values() if not family.layout), None)
    if family is None or len({each.step for each in standing.tried}) >= SHORT_STEPS:
        return []
    if not standing.tried:
        return [Move(family, near, base) for near in family.neighbours(family.origin)]
    times = {each: each.ms(profile, standing.shape.launches) for each in standing.timed}
    if min(times.values(), default=math.inf) * SHORT_PROGRESS > _baseline_ms(profile, standing):
        return []
    best = min(times, key=times.__getitem__)
    return [Move(family, near, best.number) for near in family.neighbours(best.point)]


def _untimed_moves(standing: Standing) -> list[Move]:
    """With no GPU only spills and narrow loads can be seen to improve, so a few likely points are enough."""
    binary = standing.shape.seen.binary
    if binary is None or (binary.spill_bytes == 0 and binary.load_bits >= WIDEST_LOAD):
        return []
    moves = []
    for family in standing.families.values():
        plain = family.plain | ({"aligned": 1} if "aligned" in family.plain else {})
        points = {_key(family, point | plain): point | plain for point in [family.origin, *family.seeds(200)]}
        usual = sorted(filter(family.is_promising, points.values()), key=lambda point: _oddness(family, point))
        moves += [Move(family, point, None) for point in usual[:UNTIMED_SEEDS]]
    return sorted(moves, key=lambda move: _oddness(move.family, move.point))


def _oddness(family: Family, point: Point) -> float:
    """How far a point is from what an engineer would try first: 16 elements a thread, and 4 or 8 warps."""
    warps, per_thread = point.get("num_warps", 4), family.per_thread(point)
    changed = sum(point[name] != family.origin[name] for name in point)
    return max(per_thread / 16, 16 / per_thread) + max(warps / 8, 4 / warps) + changed / 10
