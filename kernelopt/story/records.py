"""A run's story. Its fields are `story` in the JSON of `kernelopt runs RUN`.

Candidates are numbered from 1, as in a run's progress. Whatever is called `search_...` only ranks them.
"""

from dataclasses import dataclass
from typing import Literal

from kernelopt.gates.verdict import Gate, Speed
from kernelopt.jobs.records import Profile
from kernelopt.llm.records import Flaw, Usage
from kernelopt.search.proposer import Origin

State = Literal["finished", "waiting", "unfinished"]  # the last is still going, or was stopped
Fate = Literal["timed", "compiled", "duplicate", "dropped", "failed", "untried"]


@dataclass(frozen=True)
class Point:
    """Any candidate, in brief."""

    candidate: int
    origin: Origin
    iteration: int  # 0 for the tuner's
    changes: tuple[str, ...]
    status: Fate
    rejected: bool  # by a gate, or since it failed when it was run
    search_ms: float | None
    search_ratio: float | None  # the baseline's time over its own


@dataclass(frozen=True)
class Finalist:
    candidate: int
    origin: Origin
    changes: tuple[str, ...]
    gates: tuple[Gate, ...]
    timing: Speed | None  # only where all four gates passed
    chosen: bool


@dataclass(frozen=True)
class Tuning:
    counts: dict[Fate, int]
    best: Point | None
    changes: tuple[str, ...] = ()  # what the best has over the code that was tuned
    diff: str | None = ""  # the same; None where the run's folder lacks a file
    gates: tuple[Gate, ...] = ()  # if the best was a finalist


@dataclass(frozen=True)
class Try:
    """One of the model's attempts at a plan."""

    candidate: int
    status: Fate
    diff: str | None  # against the plan's parent; None where the run's folder lacks a file
    gates: tuple[Gate, ...]  # 1 and 2
    away: bool  # whether those ran on another machine than the one that times
    error: str | None  # when it was run, after those gates


@dataclass(frozen=True)
class Plan:
    id: str
    title: str
    reasoning: str
    parent: Point | None  # None for the baseline
    attempts: tuple[Try, ...]
    written: Point | None  # the attempt that got through
    tuning: Tuning | None  # of that attempt; it has no best where no variant beat the attempt

    @property
    def best(self) -> Point | None:
        return (self.tuning and self.tuning.best) or self.written


@dataclass(frozen=True)
class Iteration:
    number: int
    plans: tuple[Plan, ...]


@dataclass(frozen=True)
class FlawedReply:
    id: str
    topic: str
    flaw: Flaw
    detail: str


@dataclass(frozen=True)
class Story:
    run: str
    target: str
    started: str
    state: State
    model: str | None
    baseline: Profile | None = None  # None before it was profiled
    tuner: Tuning | None = None
    iterations: tuple[Iteration, ...] = ()
    flawed_replies: tuple[FlawedReply, ...] = ()
    unanswered: tuple[str, ...] = ()  # the topics of the open requests
    finalists: tuple[Finalist, ...] = ()
    usage: Usage | None = None
    candidates: tuple[Point, ...] = ()
    damage: str | None = None  # why there is a result and no more

    @property
    def chosen(self) -> Finalist | None:
        return next((each for each in self.finalists if each.chosen), None)

    @property
    def verified(self) -> Speed | None:
        return self.chosen.timing if self.chosen else None
