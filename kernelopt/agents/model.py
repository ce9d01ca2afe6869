"""The agents on a model: its hottest runs of generated kernels become a file of Triton kernels, which they rewrite."""

from collections.abc import Callable
from dataclasses import replace

from kernelopt.agents.team import Agents, Opening
from kernelopt.agents.tuning import version
from kernelopt.analysis import dispatch
from kernelopt.exports.reading import read_export
from kernelopt.exports.regions import Region, is_chain, regions_of
from kernelopt.jobs.model import LAUNCH_MS, Capture
from kernelopt.jobs.records import Files, Profile
from kernelopt.search.proposer import Done, History, Pending, Propose
from kernelopt.store.lessons import Experience
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.model.choice import Choice
from kernelopt.tuner.model.tuner import ModelTuner, choice_of

LONGEST_RUN = 4
MOST_KERNELS = 4
BYTES_PER_TOKEN, SOURCE_SHARE = 3, 0.55  # of a request; the rest is the task, the profile and a failed attempt's error


def hottest(capture: Capture, whole_ms: float, copy_gb_per_s: float, room: int) -> list[Region]:
    """Regions that do not overlap, in order of what fusing or rewriting them could save, while their text fits."""

    def spare_ms(region: Region) -> float:
        least_ms = region.count * (LAUNCH_MS + region.least_bytes / copy_gb_per_s / 1e6)
        return max(region.time_ms - least_ms, region.spare_ms)

    found: list[Region] = []
    regions = (each for length in range(1, LONGEST_RUN + 1) for each in regions_of(capture, length) if is_chain(each))
    # Of two that could save as much, the shorter.
    for region in sorted(regions, key=lambda each: -spare_ms(each) * 0.98 ** len(each.steps)):
        kernels = [kernel for each in (*found, region) for kernel in each.kernels]
        fits = len(kernels) <= MOST_KERNELS and sum(len(each.source) + 400 for each in kernels) <= room
        apart = not any(region.places & each.places or set(_names(region)) & set(_names(each)) for each in found)
        if fits and apart and spare_ms(region) > dispatch.WORTH_IT * whole_ms:
            found.append(region)
    return found


def _names(region: Region) -> list[str]:
    return [kernel.name for kernel in region.kernels]


class ModelAgents:
    def __init__(
        self,
        target: TritonTarget,
        tuner: ModelTuner,
        prompt_tokens: int,
        hire: Callable[[TritonTarget, Opening], Agents],
    ) -> None:
        self._target, self._tuner, self._hire = target, tuner, hire
        self._room = int(SOURCE_SHARE * BYTES_PER_TOKEN * prompt_tokens)
        self._team: Agents | None = None

    def step(self, history: History) -> Propose | Pending | Done:
        if (start := _start(history)) is None:
            step = self._tuner.step(history)
            return self._open(history, step) if isinstance(step, Done) else step
        if (trial := history.attempts[start].trial) is None:
            return Pending()
        if trial.status == "failed":
            return Done(f"the agents cannot work on its kernels: {trial.detail}")
        return self._agents(history, start).step(history)

    def learned(self, history: History) -> Experience:
        start = _start(history)
        return Experience((), ()) if start is None else self._agents(history, start).learned(history)

    def _open(self, history: History, end: Done) -> Propose | Done:
        profile, winner = history.profile, history.selections[-1].winner if history.selections else None
        if not history.selections or profile.capture is None:
            return end
        choice = (None if winner is None else choice_of(history, winner)) or Choice()
        capture = self._tuner.capture(history, choice)
        regions = hottest(capture, capture.time_with(choice.cuda_graphs), profile.copy_gb_per_s or 1.0, self._room)
        if not regions:
            return Done(f"{end.reason}; no region that fits in a request could save {dispatch.WORTH_IT:.0%}")
        opened = replace(choice, opened=tuple(each.name for each in regions))
        return Propose((opened.candidate(self._target, profile.machine, capture, regions),))

    def _agents(self, history: History, start: int) -> Agents:
        choice = choice_of(history, start)
        assert choice is not None

        def narrowed(profile: Profile, files: Files) -> Profile:
            """Without the launches of the regions that were only tuned."""
            export = read_export(self._target.blobs[files[self._target.subject.path]])
            others = {call.partition("(")[0] for each in export.stitches.values() for call in each.values()}
            lines = {line for name in others - set(choice.opened) for line in export.lines_of(name)}
            calls = (replace(c, launches=tuple(x for x in c.launches if x.line not in lines)) for c in profile.calls)
            return replace(profile, calls=tuple(calls))

        target = version(self._target, history.attempts[start].edit)
        self._team = self._team or self._hire(target, Opening(start, "model-", narrowed))
        return self._team


def _start(history: History) -> int | None:
    choices = (choice_of(history, number) for number in range(len(history.attempts)))
    return next((number for number, choice in enumerate(choices) if choice and choice.opened), None)
