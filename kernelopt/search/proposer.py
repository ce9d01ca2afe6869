"""A proposer is a step function: from all that has happened, to what should happen next."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from kernelopt.jobs.records import Edit, Profile, Trial


@dataclass(frozen=True)
class Candidate:
    edit: Edit
    changes: tuple[str, ...]  # in words: why it was tried
    parent: int | None = None  # a place in History.attempts
    complexity: int = 0  # between equally fast candidates, the simpler wins
    state: dict[str, Any] = field(default_factory=dict)  # the proposer's own, as JSON


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    step: int
    trial: Trial | None = None

    @property
    def time_ms(self) -> float | None:
        return self.trial.time_ms if self.trial else None


@dataclass(frozen=True)
class History:
    """All of its timings were taken on the profile's card, with the profile's versions."""

    profile: Profile
    attempts: tuple[Attempt, ...] = ()


@dataclass(frozen=True)
class Propose:
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Pending:
    """Requests that must be answered, perhaps on another machine, before the proposer can go on."""

    requests: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Done:
    reason: str


class Proposer(Protocol):
    def step(self, history: History) -> Propose | Pending | Done:
        """Depends on nothing but the history and the target, so that a run can stop and go on elsewhere."""
        ...
