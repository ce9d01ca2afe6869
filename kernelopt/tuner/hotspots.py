"""The launches that are worth tuning, the most time first, and the shapes that each is made with."""

import collections
import json
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Launch, Profile
from kernelopt.source.project import Project
from kernelopt.source.uses import Place, places_of
from kernelopt.targets.snapshot import display_name
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.guards import conditions
from kernelopt.tuner.site import Site

WORTHWHILE_SHARE = 0.03  # of the time, for a launch, a shape or a call to be tuned for at all
MOST_SHAPES = 4
Launches = dict[int, list[Launch]]  # by call


@dataclass(frozen=True)
class Shape:
    """The calls for which tuned values would stand under one guard, or for which an autotuner chose one config."""

    launches: Launches
    seen: Launch  # the one that matters most
    is_tuned: bool


@dataclass(frozen=True)
class Hotspot:
    place: Place
    launches: Launches
    owns_kernel: bool  # the hottest launch of a kernel has the say over its body


def find_hotspots(target: TritonTarget, profile: Profile) -> list[Hotspot]:
    project, found = target.project(), collections.defaultdict[tuple[Place, str], Launches](dict)
    ours = [(n, launch) for n, call in enumerate(profile.calls) for launch in call.launches if target.owns(launch)]
    for number, launch in ours:
        for place in places_of(project, launch)[:1]:
            found[place, launch.kernel].setdefault(number, []).append(launch)
    if not found:
        first = ours[0][1]
        where = f"{display_name(first.caller)}:{first.line}" if first.caller else "a file outside the project"
        raise KernelOptError(
            f"cannot tune {first.kernel}: the tuner edits launches of the form `kernel[grid](...)` "
            f"in the project, and this workload launches it from {where}"
        )
    owners: dict[str, Launches] = {}
    hotspots = []
    for place, kernel in sorted(found, key=lambda key: -weighted_ms(profile, found[key])):
        launches = found[place, kernel]
        if kernel in owners and heaviest(profile, launches).config is not None:
            for call in launches:  # its configs serve all of its launches
                owners[kernel].setdefault(call, []).extend(launches[call])
        else:
            hotspots.append(Hotspot(place, launches, kernel not in owners))
            owners.setdefault(kernel, launches)
    times = [weighted_ms(profile, each.launches) for each in hotspots]
    ranked = sorted(zip(times, hotspots, strict=True), key=lambda pair: -pair[0])
    return [hotspot for time_ms, hotspot in ranked if time_ms >= WORTHWHILE_SHARE * sum(times)]


def shapes_of(project: Project, place: Place, launches: Launches, profile: Profile) -> list[Shape]:
    """The most time first."""
    groups = collections.defaultdict[object, Launches](dict)
    for call in sorted(launches):
        seen = heaviest(profile, {call: launches[call]})
        key = json.dumps(seen.config, sort_keys=True) if seen.config else conditions(Site(project, place, seen))
        groups[key][call] = launches[call]
    ranked = sorted(groups.values(), key=lambda each: -weighted_ms(profile, each))
    least_ms = WORTHWHILE_SHARE * weighted_ms(profile, launches)
    return [
        Shape(each, heaviest(profile, each), rank < MOST_SHAPES and weighted_ms(profile, each) >= least_ms)
        for rank, each in enumerate(ranked)
    ]


def weighted_ms(profile: Profile, launches: Launches) -> float:
    return sum(profile.calls[call].weight * (each.time_ms or 0.0) for call in launches for each in launches[call])


def heaviest(profile: Profile, launches: Launches) -> Launch:
    call = max(launches, key=lambda call: weighted_ms(profile, {call: launches[call]}))
    return max(launches[call], key=lambda launch: launch.time_ms or 0.0)
