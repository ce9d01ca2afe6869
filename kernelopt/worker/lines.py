"""Watches which statements of a candidate run, in its launchers and, when interpreted, in its kernels."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self

from kernelopt.worker.adapters.helion import generated


@dataclass(frozen=True)
class Goal:
    """That one of the lines `first` to `last` runs; in a loop, twice before control leaves the loop's lines."""

    path: str
    first: int
    last: int
    loop_first: int = 0
    loop_last: int = 0


class LineWatch:
    """It slows the code down only until every goal is met."""

    def __init__(self, goals: Iterable[Goal], path_of: Callable[[str], str | None]) -> None:
        self.unmet = set(goals)
        self._path_of = path_of
        self._paths: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        if self.unmet:
            sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, _event: str, _value: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in self._paths:
            self._paths[file] = self._path_of(file)
        path = self._paths[file]
        return self._follower([goal for goal in self.unmet if goal.path == path]) if path else None

    def _follower(self, goals: list[Goal]) -> Any:
        entries = dict.fromkeys(goals, 0)
        previous = 0

        def on_line(frame: FrameType, event: str, _value: Any) -> Any:
            nonlocal previous
            if event == "line":
                line = generated.source_line(frame.f_code.co_filename, frame.f_lineno)
                for goal in goals:
                    if goal.first <= line <= goal.last:
                        entries[goal] += not goal.first <= previous <= goal.last
                        if entries[goal] > bool(goal.loop_first):
                            self.unmet.discard(goal)
                    elif not goal.loop_first <= line <= goal.loop_last:
                        entries[goal] = 0
                previous = line
                if not self.unmet:
                    sys.settrace(None)
            return on_line

        return on_line if goals else None
