"""The jobs. Each holds all that it needs, so any worker can take any job."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from kernelopt.jobs.records import Edit, Finding, Inspection, Machine, Profile, Race, Subject, Trial

R = TypeVar("R")


class Job(Generic[R]):
    answer: ClassVar[type]

    def hashes(self) -> set[str]:
        """The files that the worker must hold."""
        return set()


@dataclass(frozen=True)
class Describe(Job[Machine]):
    answer = Machine


@dataclass(frozen=True)
class IsBusy(Job[bool]):
    """Whether other programs are using the GPU."""

    answer = bool


@dataclass(frozen=True)
class OnSubject(Job[R]):
    subject: Subject

    def hashes(self) -> set[str]:
        return {*self.subject.files.values(), *self.subject.promoted.values(), *self.subject.counting.values()}


@dataclass(frozen=True)
class OnEdit(OnSubject[R]):
    edit: Edit

    def hashes(self) -> set[str]:
        return super().hashes() | set(self.edit.files.values())


@dataclass(frozen=True)
class OnEdits(OnSubject[Trial]):
    """Answers with a stream of trials, and may be cancelled between two of them."""

    answer = Trial
    edits: tuple[Edit, ...]

    def hashes(self) -> set[str]:
        return super().hashes().union(*(edit.files.values() for edit in self.edits))


@dataclass(frozen=True)
class TakeProfile(OnSubject[Profile]):
    answer = Profile


@dataclass(frozen=True)
class Screen(OnEdits):
    """Compile in parallel, drop what spills or cannot fit, and time each distinct binary once."""


@dataclass(frozen=True)
class Playoff(OnEdits):
    """Time the leaders again, in turns, so that a lucky sample does not pick the winner."""


@dataclass(frozen=True)
class Inspect(OnEdit[Inspection]):
    answer = Inspection


@dataclass(frozen=True)
class CheckVariations(OnEdit[Finding]):
    answer = Finding


@dataclass(frozen=True)
class CheckWhole(OnEdit[Finding]):
    answer = Finding


@dataclass(frozen=True)
class RunRace(OnEdit[Race]):
    answer = Race


KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (Describe, IsBusy, TakeProfile, Screen, Playoff, Inspect, CheckVariations, CheckWhole, RunRace)
}
