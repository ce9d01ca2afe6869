"""Several new configs for an autotuned kernel, each for the calls that its autotuner would choose it for."""

import ast
import collections
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelopt.jobs.pins import joined
from kernelopt.jobs.records import Launch, Profile
from kernelopt.source.kernels import call_argument
from kernelopt.source.module import walk
from kernelopt.tuner.autotune_edit import Placement, placement
from kernelopt.tuner.hotspots import heaviest
from kernelopt.tuner.render import Rendered, drafted, write
from kernelopt.tuner.site import Site
from kernelopt.tuner.standings import Standing, Times, Tried, slows, weighted

WORTH_A_CONFIG = 1.01  # each one lengthens the first call


def configs_by_key(
    profile: Profile, site: Site, standings: Sequence[Standing], usable: Sequence[Tried], base: Times
) -> tuple[dict[int, Tried], Times]:
    """The point for each call that gains by one, and the times to be expected."""
    groups = collections.defaultdict[str, list[int]](list)
    for standing in standings if placement(site) is not Placement.IN_PLACE_OF_THE_ONLY else ():
        for call, launches in sorted(standing.shape.launches.items()):
            groups[_key(site, heaviest(profile, {call: launches}))].append(call)
    chosen, times = dict[int, Tried](), list(base)
    for calls in groups.values():
        # An autotuner chooses once for each key, by what is fastest in the first call that has it.
        fit = [each for each in usable if each.times and each.times[calls[0]] < base[calls[0]]]
        costs = {each: each.ms(profile, calls) for each in fit if not slows(profile, each.times or (), calls)}
        best = min(
            costs, key=lambda each: costs[each] * (1 if each in chosen.values() else WORTH_A_CONFIG), default=None
        )
        if best and best.times and costs[best] * WORTH_A_CONFIG < weighted(profile, base, calls):
            for call in calls:
                chosen[call], times[call] = best, best.times[call]
    return chosen, tuple(times)


def _key(site: Site, launch: Launch) -> str:
    """Equal for launches that the autotuner cannot tell apart, as far as is known."""
    key = call_argument(site.autotune, 1, "key") if site.autotune else None
    values = [launch.arguments.get(str(name.value)) for name in walk(key or ast.Pass(), ast.Constant)]
    return json.dumps([values, launch.itemsizes, launch.config], sort_keys=True)


def write_configs(chosen: Mapping[int, Tried], standings: Sequence[Standing]) -> Rendered | None:
    drafts = {tried: draft for tried in chosen.values() if (draft := drafted(tried.family, tried.point))}
    if not drafts or len(drafts) < len(set(chosen.values())):
        return None
    first = next(iter(drafts.values()))
    configs = {call: each.shape.seen.config or {} for each in standings for call in each.shape.launches}
    configs |= {call: drafts[tried].config or {} for call, tried in chosen.items()}
    rendered = write(first, [draft.config for draft in drafts.values() if draft.config and draft.values])
    return rendered and replace(
        rendered,
        changes=(*first.rewrites, *(", ".join(draft.settings) for draft in drafts.values() if draft.values)),
        pins=joined({first.site.kernel.name: configs[n]} if n in configs else {} for n in range(max(configs) + 1)),
        complexity=rendered.complexity + len(drafts) - 1,
    )
