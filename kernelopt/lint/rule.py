"""What a rule is, and what it hands back."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.findings import Fix, Severity
from kernelopt.source.module import Located


@dataclass(frozen=True)
class Problem:
    node: Located
    message: str
    related: tuple[tuple[Located, str], ...] = ()
    fix: Fix | None = None
    severity: Severity | None = None  # where it is not the rule's own


Check = Callable[[Program], Iterable[Problem]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    summary: str
    details: str  # Markdown
    wrong: str = ""  # the tests hold each rule to its two examples
    right: str = ""
    check: Check = lambda _: ()


def rule(code: str, name: str, severity: Severity, wrong: str, right: str) -> Callable[[Check], Rule]:
    """The check's docstring is the rule's documentation."""

    def declare(check: Check) -> Rule:
        summary, _, details = (inspect.getdoc(check) or "").partition("\n\n")
        return Rule(code, name, severity, summary, details, inspect.cleandoc(wrong), inspect.cleandoc(right), check)

    return declare
