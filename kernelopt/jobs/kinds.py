"""The jobs. Each holds all that it needs, so any worker can take any job."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from kernelopt.jobs.helion import Inquiry, Suggestions
from kernelopt.jobs.model import Capture, Descent, Options, unpinned
from kernelopt.jobs.records import Edit, Finding, Inspection, Machine, Profile, Race, Readings, Subject, Trial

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

    @property
    def purpose(self) -> str:
        """For a line of progress."""
        return "measuring"

    def overlays(self) -> tuple[Edit, ...]:
        return ()

    def hashes(self) -> set[str]:
        own = (self.subject.files, self.subject.promoted, self.subject.counting, self.subject.recording)
        return {name for files in (*own, *(edit.files for edit in self.overlays())) for name in files.values()}


@dataclass(frozen=True)
class OnEdit(OnSubject[R]):
    edit: Edit

    def overlays(self) -> tuple[Edit, ...]:
        return (self.edit,)


@dataclass(frozen=True)
class OnEdits(OnSubject[R]):
    edits: tuple[Edit, ...]

    def overlays(self) -> tuple[Edit, ...]:
        return self.edits


@dataclass(frozen=True)
class Trials(OnEdits[Trial]):
    """Answers with a stream of trials, and may be cancelled between two of them."""

    answer = Trial


@dataclass(frozen=True)
class TakeProfile(OnSubject[Profile]):
    answer = Profile


@dataclass(frozen=True)
class ProfileEdit(OnEdit[Profile]):
    """Of a candidate that has passed gate 2, against the baseline's floor. Its times only rank."""

    answer = Profile


@dataclass(frozen=True)
class ReadCounters(OnEdits[Readings]):
    answer = Readings


@dataclass(frozen=True)
class AskAutotuner(OnEdit[Suggestions]):
    """Which configs Helion's autotuner would time next. It times nothing."""

    answer = Suggestions
    inquiry: Inquiry


@dataclass(frozen=True)
class CaptureModel(OnSubject[Capture]):
    answer = Capture
    options: Options

    @property
    def purpose(self) -> str:
        return f"compiling with {', '.join(f'{name}={value}' for name, value in unpinned(self.options).items())}"


@dataclass(frozen=True)
class Descend(OnSubject[Descent]):
    """Searches the configs of one of a model's kernels, starting with Inductor's coordinate descent."""

    answer = Descent
    options: Options
    region: str
    simplified: bool = False

    @property
    def purpose(self) -> str:
        return f"tuning the {'simplified ' * self.simplified}kernel of {self.region}"


@dataclass(frozen=True)
class Screen(Trials):
    """Compile in parallel, drop what spills or cannot fit, and time each distinct binary once."""

    foreign: Edit | None = None  # the candidate that these vary, if it is not the tuner's. They get their own runner

    def overlays(self) -> tuple[Edit, ...]:
        return (*self.edits, self.foreign) if self.foreign else self.edits


@dataclass(frozen=True)
class Playoff(Trials):
    """Time the leaders again, in turns, so that a lucky sample does not pick the winner."""

    foreign: bool = False  # whether any is not the tuner's


@dataclass(frozen=True)
class Inspect(OnEdit[Inspection]):
    answer = Inspection


@dataclass(frozen=True)
class CheckVariations(OnEdit[Finding]):
    answer = Finding
    local: bool = False  # also compare what launchers hand back to the entry
    verified: tuple[Edit, ...] = ()  # that it builds on, and whose lines need not be reached again
    untouched: tuple[str, ...] = ()  # as the edit's Inspection has them

    def overlays(self) -> tuple[Edit, ...]:
        return (self.edit, *self.verified)


@dataclass(frozen=True)
class CheckWhole(OnEdit[Finding]):
    answer = Finding


@dataclass(frozen=True)
class RunRace(OnEdit[Race]):
    answer = Race


KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(Describe, IsBusy, TakeProfile, ProfileEdit, ReadCounters, AskAutotuner, Screen, Playoff),
        *(CaptureModel, Descend, Inspect, CheckVariations, CheckWhole, RunRace),
    )
}
