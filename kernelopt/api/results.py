"""What the API returns. The fields are those of the commands' JSON, and the inner records stay free to change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kernelopt.errors import KernelOptError


@dataclass(frozen=True, kw_only=True)
class Gate:
    name: str  # static, correctness, model or performance
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class Optimization:
    outcome: Literal["optimized", "kept", "unmeasured", "waiting"]
    speedup: float | None  # None unless a GPU timed it
    reason: str
    gates: tuple[Gate, ...]
    diff: str
    run: str
    files: Mapping[Path, bytes] = field(repr=False)  # the new content of each file that changes
    _write: Callable[[], None] = field(repr=False, compare=False)

    def apply(self, *, accept_unmeasured: bool = False) -> bool:
        """Edits the files, all or none, unless the code has changed since. False if there is no edit."""
        if not self.files:
            return False
        if self.outcome != "optimized" and not accept_unmeasured:
            raise KernelOptError("no GPU has timed this edit; to write it anyway, pass accept_unmeasured=True")
        self._write()
        return True


@dataclass(frozen=True, kw_only=True)
class Verification:
    """It is true only for an accept, so `assert verify(...)` does what it seems to."""

    verdict: Literal["accept", "reject"]
    speedup: float | None
    gates: tuple[Gate, ...]
    seed: int

    def __bool__(self) -> bool:
        return self.verdict == "accept"


@dataclass(frozen=True, kw_only=True)
class Finding:
    path: Path
    line: int  # from 1, as is the column
    column: int
    code: str
    severity: Literal["error", "warning", "hint"]
    message: str
