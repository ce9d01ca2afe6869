"""A plan, and what came of it."""

from dataclasses import dataclass

APPROACHES = {
    "algorithm": "fewer passes, or less work",
    "parallelism": "another split of the work among programs",
    "memory access": "coalescing, alignment, reuse, cache hints",
    "tiling": "other shapes or order of blocks and loops",
    "pipelining": "overlap of loads and arithmetic",
    "arithmetic": "cheaper instructions for the same values",
    "specialization": "masks, branches or strides taken off the hot path",
    "fusion": "fewer launches or intermediate tensors",
    "other": "anything else",
}
# Against its parent: the method's bounds for a result that there is something to learn from.
SUCCESS, SETBACK = 1.05, 1 / 1.20


@dataclass(frozen=True)
class Plan:
    id: str
    iteration: int
    parent: int  # an attempt, or BASELINE
    approach: str
    title: str
    change: str
    reason: str


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    chain: str  # the plan of the first iteration that it descends from
    written: int | None = None  # the attempt that passed the gates
    best: int | None = None  # that, or its fastest variant
    time_ms: float | None = None
    speedup: float | None = None  # over its parent
    failure: str | None = None

    def __str__(self) -> str:
        if self.failure:
            return f"failed: {self.failure}"
        return f"{self.time_ms:.4f} ms, {self.speedup:.2f}x its parent's speed" if self.speedup else "not timed"
