"""Two cards of one model differ by a few percent, so a time counts by its ratio to its own card's baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from kernelopt.jobs.kinds import Job, ProfileEdit, Screen, Trials
from kernelopt.jobs.records import Profile, Trial
from kernelopt.pool.base import Pool

R = TypeVar("R")


@dataclass(frozen=True)
class Calibrated:
    """A pool whose ranking times are told as on the reference's card. A playoff and a race have their own baseline."""

    pool: Pool
    own: Profile
    reference: Profile

    @property
    def width(self) -> int:
        return self.pool.width

    def run(self, job: Job[R]) -> R:
        found = self.pool.run(job)
        if not (isinstance(job, ProfileEdit) and isinstance(found, Profile) and found.time_ms):
            return found
        times = self._scaled([call.time_ms or 0.0 for call in found.calls])
        calls = tuple(replace(call, time_ms=time_ms) for call, time_ms in zip(found.calls, times, strict=True))
        return cast(R, replace(found, calls=calls))

    def stream(self, job: Trials, enough: Callable[[], bool] = lambda: False) -> Iterator[Trial]:
        trials = self.pool.stream(job, enough)
        return map(self._trial, trials) if isinstance(job, Screen) else trials

    def _trial(self, trial: Trial) -> Trial:
        if not trial.call_ms:
            return trial
        times = self._scaled(trial.call_ms)
        total_ms = sum(call.weight * time_ms for call, time_ms in zip(self.reference.calls, times, strict=True))
        return replace(trial, time_ms=total_ms, call_ms=times)

    def _scaled(self, times: Sequence[float]) -> tuple[float, ...]:
        calls = zip(times, self.own.calls, self.reference.calls, strict=True)
        return tuple(time_ms * ((known.time_ms or 1) / (here.time_ms or 1)) for time_ms, here, known in calls)
