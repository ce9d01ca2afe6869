"""When the search must stop, so that the gates still fit in the budget."""

import time
from dataclasses import dataclass, field

from kernelopt.pool.control import Control

GATES_SHARE = 1 / 3
LONGEST_GATES_S = 30.0


@dataclass(frozen=True)
class Budget:
    seconds: float
    control: Control
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started - sum(self.control.excused_s)

    def why_stop_searching(self) -> str | None:
        if self.control.wrap_up.is_set():
            return "the search was interrupted"
        if self.elapsed > self.seconds - min(GATES_SHARE * self.seconds, LONGEST_GATES_S):
            return f"the budget of {self.seconds:g} s ran out"
        return None

    def allows(self, seconds: float) -> bool:
        return self.elapsed + seconds <= self.seconds
