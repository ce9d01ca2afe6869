"""The tuner for a file with either kind of kernel, or both: Triton's launches first, then Helion's configs."""

from dataclasses import replace

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit, Files
from kernelopt.search.proposer import Candidate, Done, History, Pending, Propose
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.faults import Warn
from kernelopt.tuner.helion.sites import call_sites
from kernelopt.tuner.helion.tuner import Effort, HelionTuner, Start, is_ours
from kernelopt.tuner.moves import PROGRESS
from kernelopt.tuner.standings import slows, times_of
from kernelopt.tuner.tuner import Tuner

THOROUGH_S = 300.0  # from this budget on, Helion's autotuner searches as widely as it does on its own
NO_GPU = "there is no GPU for Helion's autotuner to time configs on"


class Tuners:
    def __init__(
        self, target: TritonTarget, warn: Warn, effort: Effort, short: bool = False, overlay: Files | None = None
    ) -> None:
        """`overlay` is what makes `target` of the user's code, where it is another version of that."""
        self._target, self._overlay = target, overlay or {}
        self._triton, self._helion = Tuner(target, warn, short), HelionTuner(target, effort, warn)

    def step(self, history: History) -> Propose | Pending | Done:
        profile = history.profile
        sites = call_sites(self._target, profile)
        if not sites:
            return self._triton.step(history)
        if any(attempt.trial is None for attempt in history.attempts):
            return Pending()
        has_triton = any(self._target.owns(each) and not each.helion for each in profile.launches)
        if has_triton and not any(map(is_ours, history.attempts)) and (step := self._triton_step(history)):
            return step
        return self._helion.step(history, sites, self._start(history)) if profile.time_ms else Done(NO_GPU)

    def _triton_step(self, history: History) -> Propose | None:
        """What it cannot edit leaves the Helion kernels to be tuned."""
        try:
            step = self._triton.step(history)
        except KernelOptError:
            return None
        return step if isinstance(step, Propose) else None

    def _start(self, history: History) -> Start:
        """The best of the Triton tuner's edits, if it gained and no call lost."""
        profile, baseline_ms = history.profile, history.profile.time_ms or 0.0
        times = {
            number: each.time_ms
            for number, each in enumerate(history.attempts)
            if each.time_ms and not is_ours(each) and not slows(profile, times_of(profile, each) or ())
        }
        best = min((n for n in times if times[n] * PROGRESS < baseline_ms), key=times.__getitem__, default=None)
        if best is None:
            return Start(Candidate(Edit(self._overlay, profile.pins), ()), None, baseline_ms)
        candidate = history.attempts[best].candidate
        edit = Edit(self._overlay | candidate.edit.files, candidate.edit.pins)
        return Start(replace(candidate, edit=edit), best, times[best])
