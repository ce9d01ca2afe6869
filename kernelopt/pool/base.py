"""What takes jobs: one worker, or a crew of them."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from kernelopt.errors import KernelOptError
from kernelopt.jobs.kinds import Job, Trials
from kernelopt.jobs.records import Trial

R = TypeVar("R")


class JobFailed(KernelOptError):
    """The worker could not do a job."""


class WorkerLost(KernelOptError):
    """It has ended, or cannot be reached. That says nothing of the candidate in hand, so no verdict may follow."""


class Pool(Protocol):
    @property
    def width(self) -> int:
        """How many threads may run a job at once."""

    def run(self, job: Job[R]) -> R: ...

    def stream(self, job: Trials, enough: Callable[[], bool] = ...) -> Iterator[Trial]:
        """Yields trials as they come. Once `enough()` holds, the rest are skipped."""
