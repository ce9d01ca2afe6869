"""Shares the calls of a plain launch out among the points that suit them, by a size that the launch already has."""

import ast
import itertools
import math
from collections.abc import Iterator, Sequence

from kernelopt.jobs.records import Profile
from kernelopt.source.module import walk
from kernelopt.tuner.guards import conditions
from kernelopt.tuner.hotspots import Launches
from kernelopt.tuner.pointers import is_always_a_number
from kernelopt.tuner.site import Site
from kernelopt.tuner.size_rule import Branch, fits_in_a_branch
from kernelopt.tuner.standings import Standing, Times, Tried, slows, weighted

MOST_BOUNDS = 2  # for one shape
WORTH_A_BRANCH = 1.01
# Methods and functions that can be called once more, for a test, at no cost.
CHEAP = ("numel", "size", "stride", "len", "min", "max", "cdiv", "next_power_of_2")
Sizes = dict[int, list[int]]  # what an expression came to, in each launch of each call
Run = tuple[list[int], str | None]  # calls, and the test that tells them from those of the later runs


def rule_by_size(
    profile: Profile, sites: Sequence[Site], standings: Sequence[Standing], usable: Sequence[Tried], base: Times
) -> tuple[list[Branch], Times]:
    """The branches in the order of their tests, and the times to be expected."""
    branches, times = [], list(base)
    # A call can meet the guard of another shape too, but only one that asks for less.
    for site, standing in sorted(zip(sites, standings, strict=True), key=lambda pair: _strictness(pair[0])):
        options = [each for each in standing.timed if each in usable and fits_in_a_branch(each.family, each.point)]
        for (calls, test), best in _best_runs(profile, site, standing.shape.launches, options, base):
            branches.append(Branch(site, test, (best.family, best.point) if best else None))
            for call in calls:
                times[call] = best.times[call] if best and best.times else base[call]
    return branches, tuple(times)


def _strictness(site: Site) -> tuple[int, tuple[str, ...]]:
    return -len(conditions(site)), conditions(site)


def _best_runs(
    profile: Profile, site: Site, launches: Launches, options: list[Tried], base: Times
) -> list[tuple[Run, Tried | None]]:
    known: dict[tuple[int, ...], tuple[float, Tried | None]] = {}

    def best(calls: list[int]) -> tuple[float, Tried | None]:
        """The launch as it is written, unless a point gains here and slows no call."""
        if (key := tuple(sorted(calls))) not in known:
            fit = [(each.ms(profile, calls), each) for each in options if not slows(profile, each.times or (), calls)]
            as_written = (weighted(profile, base, calls) / WORTH_A_BRANCH, None)
            known[key] = min([as_written, *fit], key=lambda pair: pair[0])
        return known[key]

    ways: list[list[Run]] = [[(list(launches), None)]]
    ways += [runs for text, sizes in _sizes(site, launches) for runs in _cuts(text, sizes)] if options else []
    runs = min(ways, key=lambda runs: sum(best(calls)[0] for calls, _ in runs) * WORTH_A_BRANCH ** len(runs))
    return [(run, best(run[0])[1]) for run in runs]


def _sizes(site: Site, launches: Launches) -> Iterator[tuple[str, Sizes]]:
    """The arguments, then the axes of the grid. A stride often follows a size, and says less to the reader."""
    for name in sorted(site.kernel.parameters, key=lambda name: "stride" in name.lower()):
        values = {call: [each.arguments.get(name) for each in launches[call]] for call in launches}
        sizes = {call: [value for value in values[call] if type(value) is int] for call in values}
        argument = site.launch.argument(name)
        if sizes == values and argument and _is_cheap(argument) and is_always_a_number(site, name):
            yield site.caller.operand(argument), sizes
    axes = site.grid_axes if isinstance(site.resolved(site.launch.grid), ast.Tuple | ast.List) else None
    for place, axis in enumerate(axes or ()):
        if _is_cheap(axis):
            yield site.caller.operand(axis), {call: [each.grid[place] for each in launches[call]] for call in launches}


def _is_cheap(node: ast.expr) -> bool:
    return all(ast.unparse(call.func).rpartition(".")[2] in CHEAP for call in walk(node, ast.Call))


def _cuts(text: str, sizes: Sizes) -> Iterator[list[Run]]:
    calls, bounds = sorted(sizes, key=lambda call: min(sizes[call])), {}
    for place in range(1, len(calls)):
        below, above = max(max(sizes[call]) for call in calls[:place]), min(sizes[calls[place]])
        if below < above:
            bounds[place] = f"{text} <= {_between(below, above)}"
    for count in range(1, MOST_BOUNDS + 1):
        for places in itertools.combinations(bounds, count):
            yield [
                (calls[start:stop], bounds.get(stop)) for start, stop in itertools.pairwise([0, *places, len(calls)])
            ]


def _between(below: int, above: int) -> int:
    """A power of two about halfway, if there is one."""
    halfway = 1 << math.isqrt(max(below * above - 1, 1)).bit_length() - 1
    return next((bound for bound in (halfway, 2 * halfway) if below <= bound < above), below)
