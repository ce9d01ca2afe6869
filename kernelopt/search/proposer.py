"""A proposer is a step function: from all that has happened, to what should happen next."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, cast

from kernelopt.gates.verdict import Gate, Verdict
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.helion import Inquiry, Suggestions
from kernelopt.jobs.kinds import OnSubject
from kernelopt.jobs.records import Edit, Profile, Trial
from kernelopt.jobs.wire import digest
from kernelopt.llm.records import Question, Reply, Usage

R = TypeVar("R")
BASELINE = -1  # in place of an attempt's number
# "own" edits are KernelOPT's, of the user's code. "foreign" code comes from elsewhere, and is not timed before it has
# passed gates 1 and 2. A "variant" is KernelOPT's edit of its parent, which is foreign.
Origin = Literal["own", "foreign", "variant"]


@dataclass(frozen=True)
class Candidate:
    edit: Edit
    changes: tuple[str, ...]  # in words: why it was tried
    parent: int | None = None  # a place in History.attempts
    complexity: int = 0  # between equally fast candidates, the simpler wins
    state: dict[str, Any] = field(default_factory=dict)  # the proposer's own, as JSON
    origin: Origin = "own"
    inherited: int = 0  # how many of the changes were there before, and have passed gate 2
    plan: str = ""  # the same for each attempt at one plan, and for their variants
    iteration: int = 0  # of that plan
    reasoning: str = ""  # its author's, for people
    fault: str | None = None  # why it fails gate 1 on its text alone, which may then be missing
    proxy: Edit | None = None  # launches the same, and is quicker to load. It serves only to rank


@dataclass(frozen=True)
class Check:
    """Gates 1 and 2 on a foreign candidate."""

    gates: tuple[Gate, ...]
    away: bool = False  # made on another machine than the one that times
    decided: bool = True  # False where that one has to look again

    @property
    def obstacle(self) -> Gate | None:
        return Verdict(self.gates).obstacle if self.decided else None


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    step: int
    trial: Trial | None = None
    check: Check | None = None
    profile: Profile | None = None  # of a foreign one that has been measured
    travelled: bool = False  # whether it has been checked on another machine

    @property
    def time_ms(self) -> float | None:
        return self.trial.time_ms if self.trial else None

    @property
    def edit(self) -> Edit:
        """With its autotuners' choices, once those are known."""
        return Edit(self.candidate.edit.files, self.profile.pins) if self.profile else self.candidate.edit

    @property
    def ranked_edit(self) -> Edit:
        return self.candidate.proxy or self.edit


@dataclass(frozen=True)
class Consultation:
    """A question for a library's own autotuner, which only a worker can import."""

    edit: Edit
    inquiry: Inquiry

    @property
    def key(self) -> str:
        return digest(json.dumps(encode(self), sort_keys=True).encode())[:16]


def errand_key(job: OnSubject[Any]) -> str:
    asked = {name: encode(value) for name, value in vars(job).items() if name != "subject"}
    return digest(json.dumps([type(job).__name__, asked], sort_keys=True).encode())[:16]


@dataclass(frozen=True)
class Exchange:
    question: Question
    reply: Reply | None = None


@dataclass(frozen=True)
class Selection:
    """The best that the gates found among the attempts."""

    winner: int | None
    among: int  # how many attempts were in the running


@dataclass(frozen=True)
class History:
    """All of its timings were taken on the profile's card, with the profile's versions."""

    profile: Profile
    attempts: tuple[Attempt, ...] = ()
    exchanges: Mapping[str, Exchange] = field(default_factory=dict)  # by the question's id
    studies: Mapping[int, Profile] = field(default_factory=dict)  # with counters, by attempt or BASELINE
    selections: tuple[Selection, ...] = ()
    suggestions: Mapping[str, Suggestions] = field(default_factory=dict)  # by the consultation's key
    answers: Mapping[str, Any] = field(default_factory=dict)  # by the errand's key, as JSON; None where it failed
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)  # by attempt
    wasted: Usage = field(default_factory=Usage)  # on exchanges that were withdrawn

    def has_answer(self, errand: OnSubject[Any]) -> bool:
        return errand_key(errand) in self.answers

    def answer(self, errand: OnSubject[R]) -> R | None:
        return cast(R | None, decode(errand.answer, self.answers.get(errand_key(errand))))

    @property
    def usage(self) -> Usage:
        return sum((each.reply.usage for each in self.exchanges.values() if each.reply), self.wasted)

    @property
    def contenders(self) -> int:
        return sum(1 for each in self.attempts if each.trial and each.trial.status not in ("failed", "dropped"))

    def time_of(self, number: int) -> float | None:
        return self.profile.time_ms if number == BASELINE else self.attempts[number].time_ms

    def candidate(self, number: int) -> Candidate:
        return Candidate(Edit(), ()) if number == BASELINE else self.attempts[number].candidate


@dataclass(frozen=True)
class Propose:
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Pending:
    """What must be had, perhaps on another machine, before the proposer can go on: this, and every attempt's trial."""

    questions: tuple[Question, ...] = ()
    studies: tuple[int, ...] = ()
    selection: bool = False
    consultation: Consultation | None = None
    errand: OnSubject[Any] | None = None  # a job whose answer the proposer needs


@dataclass(frozen=True)
class Done:
    reason: str
    questions: tuple[Question, ...] = ()  # the result does not wait for these


class Proposer(Protocol):
    def step(self, history: History) -> Propose | Pending | Done:
        """Depends on nothing but the history and the target, so that a run can stop and go on elsewhere."""
        ...
