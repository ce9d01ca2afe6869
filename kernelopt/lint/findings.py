"""What a check reports."""

from dataclasses import dataclass
from typing import Literal

from kernelopt.source.module import Splice

Severity = Literal["error", "warning", "hint"]


@dataclass(frozen=True, order=True)
class Span:
    """Lines and characters count from 1, and the end is just past the last character."""

    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1


@dataclass(frozen=True)
class Fix:
    title: str
    splices: tuple[Splice, ...]
    safe: bool = True  # false where it rests on a guess at the intent: the editor offers it, and --fix leaves it


@dataclass(frozen=True)
class Related:
    span: Span
    message: str


@dataclass(frozen=True)
class Finding:
    span: Span
    code: str
    severity: Severity
    message: str
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
