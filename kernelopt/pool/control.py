"""How a front end watches and interrupts work that runs in another thread or behind a signal."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelopt.errors import Aborted


@dataclass(frozen=True)
class Control:
    progress: Callable[[str], None] = lambda _: None
    # Stop searching, and take the best so far through the gates.
    wrap_up: threading.Event = field(default_factory=threading.Event)
    # Stop at once, with no result.
    abort: threading.Event = field(default_factory=threading.Event)
    # Times spent waiting for a worker or its GPU, or on a job that was lost. They do not count against a budget.
    excused_s: list[float] = field(default_factory=list)

    def carry_on(self) -> None:
        if self.abort.is_set():
            raise Aborted
