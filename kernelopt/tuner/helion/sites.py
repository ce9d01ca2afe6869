"""What there is to tune: each Helion kernel, on each set of arguments that takes a fair share of the time."""

import json
from dataclasses import dataclass, replace

from kernelopt.jobs.helion import OPAQUE, TENSOR, Arguments
from kernelopt.jobs.records import Profile
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.hotspots import WORTHWHILE_SHARE


@dataclass(frozen=True)
class CallSite:
    kernel: str
    arguments: Arguments  # tensors first
    call: int  # the first of the workload's that has it
    config: str  # that it runs with now
    time_ms: float

    @property
    def obstacle(self) -> str | None:
        """Why no pin could tell this call from others, which its config might not suit."""
        if opaque := [name for name, text in self.arguments.items() if text == OPAQUE]:
            return f"{self.kernel}'s `{opaque[0]}` is not a tensor or a constant, so a pin could not name it"
        if not any(map(TENSOR.fullmatch, self.arguments.values())):
            return f"{self.kernel} takes no tensor, so a pin could not tell which GPU it runs on"
        return None


def call_sites(target: TritonTarget, profile: Profile) -> list[CallSite]:
    """The most time first."""
    sites: dict[tuple[str, str], CallSite] = {}
    for number, call in enumerate(profile.calls):
        for launch in call.launches:
            if launch.helion and target.owns(launch):
                given = dict(sorted(launch.helion.arguments.items(), key=lambda item: not TENSOR.fullmatch(item[1])))
                key = launch.kernel, json.dumps(given)
                site = sites.get(key) or CallSite(launch.kernel, given, number, launch.helion.config, 0.0)
                sites[key] = replace(site, time_ms=site.time_ms + call.weight * (launch.time_ms or 0.0))
    least_ms = WORTHWHILE_SHARE * sum(site.time_ms for site in sites.values())
    return sorted((site for site in sites.values() if site.time_ms >= least_ms), key=lambda site: -site.time_ms)
