"""The step function that drives Helion's autotuner: a batch of its configs at a time, for one call site after another.

Each candidate has the best config so far of every other site, so the last to improve holds them all.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernelopt.errors import KernelOptError
from kernelopt.jobs.helion import Forcing, Inquiry
from kernelopt.jobs.records import Edit
from kernelopt.search.proposer import Attempt, Candidate, Consultation, Done, History, Pending, Propose
from kernelopt.source.pinning import Pin, pinned
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.faults import Warn
from kernelopt.tuner.helion.seeds import near
from kernelopt.tuner.helion.sites import CallSite
from kernelopt.tuner.moves import AT_CEILING

PROGRESS = 1.01  # for a site's config to go into the others' candidates
KEYS_PER_COMPLEXITY = 4
BATCHES_AT_CEILING = 2


@dataclass(frozen=True)
class Effort:
    batches: float = math.inf  # for each site
    thorough: bool = False  # with as many configs in a batch as Helion itself takes
    seeds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by kernel


@dataclass(frozen=True)
class Start:
    """The code that is tuned."""

    candidate: Candidate
    number: int | None  # its place among the attempts
    time_ms: float


@dataclass(frozen=True)
class _Standing:
    site: CallSite
    times: dict[str, float | None]  # of the whole workload, were this site alone changed
    batches: int
    best: str | None  # where one is a clear gain
    gain_ms: float


def is_ours(attempt: Attempt) -> bool:
    return "site" in attempt.candidate.state


class HelionTuner:
    def __init__(self, target: TritonTarget, effort: Effort, warn: Warn) -> None:
        self._target, self._effort, self._say = target, effort, warn
        self._warnings: set[str] = set()

    def step(self, history: History, sites: Sequence[CallSite], start: Start) -> Propose | Pending | Done:
        attempts = list(filter(is_ours, history.attempts))
        # A run that resumes keeps its effort, so that the autotuner takes the same steps again.
        thorough = bool(attempts[0].candidate.state["thorough"]) if attempts else self._effort.thorough
        standings = [_standing(site, number, attempts, start) for number, site in enumerate(sites)]
        obstacles = [site.obstacle for site in sites if site.obstacle]
        at_ceiling = (history.profile.share(start.time_ms) or 0.0) >= AT_CEILING
        most = min(self._effort.batches, BATCHES_AT_CEILING if at_ceiling else math.inf)
        for number in sorted(range(len(sites)), key=lambda n: (standings[n].batches + 0.5) / (sites[n].time_ms or 1)):
            site, standing = sites[number], standings[number]
            if site.obstacle or standing.batches >= most:
                continue
            seeds = (site.config, *self._effort.seeds.get(site.kernel, ()), *near(site.config))
            inquiry = Inquiry(site.kernel, site.arguments, site.call, seeds, thorough, standing.times)
            consultation = Consultation(start.candidate.edit, inquiry)
            if (answer := history.suggestions.get(consultation.key)) is None:
                return Pending(consultation=consultation)
            if answer.configs:
                made = (self._candidate(history, start, standings, number, each, thorough) for each in answer.configs)
                return Propose(tuple(made))
            obstacles += [f"Helion's autotuner gave up on {site.kernel}: {answer.obstacle}"] * bool(answer.obstacle)
        if obstacles and not history.attempts:
            raise KernelOptError(f"cannot tune {self._target.label}: {obstacles[0]}")
        for obstacle in sorted(set(obstacles) - self._warnings):
            self._warnings.add(obstacle)
            self._say(f"warning: {obstacle}")
        return Done(obstacles[0] if obstacles else "Helion's autotuner has finished")

    def _candidate(
        self, history: History, start: Start, standings: list[_Standing], number: int, config: str, thorough: bool
    ) -> Candidate:
        target, base = self._target, start.candidate
        configs = {place: each.best for place, each in enumerate(standings) if each.best} | {number: config}
        module = target.project(base.edit.files).module(target.subject.path)
        capability = divmod(history.profile.machine.arch or target.subject.arch, 10)
        pins, changes, keys = dict(base.edit.pins), list(base.changes), 0
        for place, text in sorted(configs.items()):
            site, keywords = standings[place].site, json.loads(text)
            module = pinned(module, Pin(site.kernel, keywords, capability, site.arguments))
            pins |= Forcing(site.kernel, site.arguments, text).pins
            changes.append(f"{_name(site, standings)}: {', '.join(f'{k}={v}' for k, v in keywords.items())}")
            keys += len(keywords)
        others_ms = sum(each.gain_ms for place, each in enumerate(standings) if place != number)
        return Candidate(
            Edit(base.edit.files | target.stitch(module.text), base.edit.pins),
            tuple(changes),
            start.number,
            base.complexity + keys // KEYS_PER_COMPLEXITY,
            {"site": number, "config": config, "others_ms": others_ms, "thorough": thorough},
            # Helion would trace each edited file anew, which takes longer than all the rest.
            proxy=Edit(base.edit.files, pins),
        )


def _standing(site: CallSite, number: int, attempts: Sequence[Attempt], start: Start) -> _Standing:
    own = [each for each in attempts if each.candidate.state["site"] == number]
    times = {
        each.candidate.state["config"]: each.time_ms and each.time_ms + each.candidate.state["others_ms"]
        for each in own
    }
    gains = {config: start.time_ms - ms for config, ms in times.items() if ms and ms * PROGRESS < start.time_ms}
    best = max(gains, key=gains.__getitem__, default=None)
    return _Standing(site, times, len({each.step for each in own}), best, gains[best] if best else 0.0)


def _name(site: CallSite, standings: Sequence[_Standing]) -> str:
    alone = sum(each.site.kernel == site.kernel for each in standings) == 1
    return site.kernel if alone else f"{site.kernel} on {next(iter(site.arguments.values())).replace('torch.', '')}"
