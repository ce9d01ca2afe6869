"""Where calls want different parameters, an edit that gives each its own."""

import functools
from collections.abc import Callable, Iterator, Sequence

from kernelopt.jobs.records import Profile
from kernelopt.tuner.by_key import configs_by_key, write_configs
from kernelopt.tuner.by_size import rule_by_size
from kernelopt.tuner.moves import PROGRESS
from kernelopt.tuner.render import Rendered
from kernelopt.tuner.rewrites import REFINEMENTS
from kernelopt.tuner.site import Site
from kernelopt.tuner.size_rule import write_rule
from kernelopt.tuner.standings import NOTICEABLE, Standing, Times, Tried, slows, weighted

Writer = Callable[[], Rendered | None]
Body = tuple[object, ...]  # the rewrites of a kernel; none as it is written


def combinations(
    profile: Profile, sites: Sequence[Site], standings: Sequence[Standing], base: Times | None
) -> Iterator[Writer]:
    """The best one; and the best with the kernel as it is, since a rewrite may slow the calls that do not want it."""
    timed = [each for standing in standings for each in standing.timed]
    if not (timed and base) or sum(len(standing.shape.launches) for standing in standings) < 2:
        return
    autotuned, found = sites[0].seen.config is not None, dict[Body, tuple[float, Writer]]()
    for body in dict.fromkeys([(), *(_body(each, autotuned) for each in timed)]):
        # A rewritten kernel does what it did under a launch that does not ask for more.
        usable = [each for each in timed if _body(each, autotuned) in ((body,) if autotuned else (body, ()))]
        if autotuned:
            chosen, times = configs_by_key(profile, sites[0], standings, usable, base)
            found[body] = weighted(profile, times), functools.partial(write_configs, chosen, standings)
        else:
            branches, times = rule_by_size(profile, sites, standings, usable, base)
            found[body] = weighted(profile, times), functools.partial(write_rule, sites[0], branches)
    single = min([base, *(each.times for each in timed if each.times)], key=lambda times: weighted(profile, times))
    for body in dict.fromkeys([min(found, key=lambda body: found[body][0]), ()]):
        if _is_worth_it(profile, found[body][0], single, base):
            yield found[body][1]


def _body(tried: Tried, autotuned: bool) -> Body:
    """An ordered rewrite takes its setting from the launch, of which an autotuned kernel has one for all calls."""
    settings = ((rewrite, tried.point.get(rewrite.name)) for rewrite in REFINEMENTS)
    refined = [
        (rewrite.name, setting if autotuned or not rewrite.ordered else 0) for rewrite, setting in settings if setting
    ]
    return (*([tried.family.name] if tried.family.layout else []), *refined)


def _is_worth_it(profile: Profile, time_ms: float, single: Times, base: Times) -> bool:
    """It must beat the best single point clearly, or pass gate 4 where that would not."""
    single_ms, baseline_ms = weighted(profile, single), profile.time_ms or 0.0
    if time_ms * PROGRESS > weighted(profile, base):
        return False
    just_enough = time_ms * NOTICEABLE < baseline_ms <= single_ms * NOTICEABLE
    return time_ms * NOTICEABLE < single_ms or slows(profile, single) or just_enough
