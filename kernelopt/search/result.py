"""What a run comes to. Its fields are the JSON of `kernelopt optimize`."""

from dataclasses import dataclass, field
from typing import Literal

from kernelopt.gates.verdict import Gate, Speed
from kernelopt.jobs.records import Files, Machine, Terms
from kernelopt.llm.records import Usage

Outcome = Literal["optimized", "kept", "unmeasured", "waiting"]


@dataclass(frozen=True)
class Ceiling:
    name: str
    floor_ms: float
    before: float  # the share of the ceiling that is reached
    after: float | None


@dataclass(frozen=True)
class Factors:
    """Of a model's speed-up, which is their product. The split comes from the search's timings."""

    plan: float
    kernels: float


@dataclass(frozen=True)
class Rejection:
    changes: tuple[str, ...]
    gate: Gate
    files: Files = field(default_factory=dict)  # the candidate's, by their hash in the run's folder
    repeat: str | None = None  # a command for the project's root


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    speedup: float | None
    gates: tuple[Gate, ...]
    diff: str
    run: str
    target: str
    reason: str
    changes: tuple[str, ...]
    timing: Speed | None
    baseline_ms: float | None
    ceiling: Ceiling | None
    candidates: dict[str, int]  # how many ended in each status of a trial
    rejected: tuple[Rejection, ...]  # the finalists that a gate turned away
    files: Files  # the changed files, by their hash in the run's folder
    machine: Machine
    seconds: float
    seed: int = 0
    terms: Terms = field(default_factory=Terms)
    usage: Usage | None = None  # of the model, over the whole run
    rejections: dict[str, int] = field(default_factory=dict)  # how many candidates each gate turned away
    waiting_for: tuple[str, ...] = ()  # "replies", "gpu" or both
    requests: str | None = None  # the batch file with the open requests
    export: str | None = None  # of a model: the file that applying the result writes
    factors: Factors | None = None
    by_agents: bool = False  # whether an LLM wrote some of the edit

    @property
    def steps(self) -> str:
        """A plan's title is what was asked for, and its code may replace all that came before."""
        return ", ".join(self.changes) + " (the steps as planned; later ones may replace earlier ones)" * self.by_agents

    @property
    def headline(self) -> str:
        if timing := self.timing:
            return f"{timing.speedup:.2f}x faster (95% interval {timing.low:.2f}-{timing.high:.2f}){timing.caveat}"
        if self.outcome == "unmeasured":
            return f"unmeasured suggestion, not timed on any GPU: {self.reason}"
        return f"{self.outcome}: {self.reason}"
