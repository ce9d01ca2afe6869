"""Every rule. A new one is a file here and a line below."""

import difflib

from kernelopt.errors import KernelOptError
from kernelopt.lint.rule import Rule
from kernelopt.lint.rules import unchecked

RULES: tuple[Rule, ...] = (
    unchecked.SYNTAX_ERROR,
    unchecked.UNREADABLE,
    unchecked.REFUSED,
)


def matching(selector: str) -> list[Rule]:
    """A selector is a code, the start of one, a rule's name, or ALL."""
    word = selector.strip().upper()
    return [each for each in RULES if word in ("ALL", each.name.upper()) or (word and each.code.startswith(word))]


def require_matching(selector: str) -> list[Rule]:
    if found := matching(selector):
        return found
    close = difflib.get_close_matches(selector, [each.name for each in RULES], 1)
    advice = f"did you mean {close[0]}?" if close else "`kernelopt rule` lists them"
    raise KernelOptError(f"there is no rule {selector!r}; {advice}")
