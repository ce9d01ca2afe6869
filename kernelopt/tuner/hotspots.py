"""The launches that are worth tuning, the most time first."""

import collections
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Launch, Profile
from kernelopt.source.uses import Place, places_of
from kernelopt.targets.snapshot import display_name
from kernelopt.targets.triton import TritonTarget

WORTHWHILE_SHARE = 0.03  # of the time, for a launch to be tuned at all


@dataclass(frozen=True)
class Hotspot:
    place: Place
    launches: dict[int, list[Launch]]  # by call
    seen: Launch  # the one that matters most
    owns_kernel: bool  # the hottest launch of a kernel has the say over its body


def find_hotspots(target: TritonTarget, profile: Profile) -> list[Hotspot]:
    project, found = target.project(), collections.defaultdict[tuple[Place, str], dict[int, list[Launch]]](dict)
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
    times = {key: weighted_ms(profile, launches) for key, launches in found.items()}
    hotspots: list[Hotspot] = []
    for place, kernel in sorted(times, key=lambda key: -times[key]):
        launches = found[place, kernel]
        seen = heaviest(profile, launches)
        first_of_kernel = all(hotspot.seen.kernel != kernel for hotspot in hotspots)
        if times[place, kernel] >= WORTHWHILE_SHARE * sum(times.values()) and (first_of_kernel or seen.config is None):
            hotspots.append(Hotspot(place, launches, seen, first_of_kernel))
    return hotspots


def weighted_ms(profile: Profile, launches: dict[int, list[Launch]]) -> float:
    return sum(profile.calls[call].weight * (each.time_ms or 0.0) for call in launches for each in launches[call])


def heaviest(profile: Profile, launches: dict[int, list[Launch]]) -> Launch:
    call = max(launches, key=lambda call: weighted_ms(profile, {call: launches[call]}))
    return max(launches[call], key=lambda launch: launch.time_ms or 0.0)
