"""The comments that silence a finding: reading them, and writing one."""

import bisect
import contextlib
import io
import re
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass

from kernelopt.lint.findings import Finding, Fix
from kernelopt.lint.rules import matching
from kernelopt.source.module import Module, Splice

OURS = re.compile(r"#\s*kernelopt:\s*ignore(?P<file>-file)?(?:\s*\[(?P<rules>[^\]]*)\]|(?![\w-]|\s*\[))", re.IGNORECASE)
NOQA = re.compile(r"#\s*noqa:\s*(?P<rules>[A-Z]+\d+(?:[\s,]+[A-Z]+\d+)*)", re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    comments: dict[int, tokenize.TokenInfo]  # by line
    breaks: list[int]  # the lines that can take a comment: they end neither in a string nor in a backslash

    def home(self, line: int) -> int:
        """Where a comment about this line goes."""
        return self.breaks[min(bisect.bisect_left(self.breaks, line), len(self.breaks) - 1)] if self.breaks else line


def unsuppressed(module: Module, findings: Sequence[Finding]) -> list[Finding]:
    """A comment counts on any line of the code that a finding marks."""
    if not findings or not (OURS.search(module.text) or NOQA.search(module.text)):
        return list(findings)
    layout = _layout(module)
    silenced: dict[int, set[str]] = {0: set()}  # by line; 0 is the whole file
    for line, comment in layout.comments.items():
        for found in (*OURS.finditer(comment.string), *NOQA.finditer(comment.string)):
            selectors = ["ALL"] if found["rules"] is None else re.split(r"[\s,]+", found["rules"])
            codes = {each.code for selector in selectors for each in matching(selector)}
            silenced.setdefault(0 if found.groupdict().get("file") else line, set()).update(codes)

    def is_silenced(finding: Finding) -> bool:
        lines = range(finding.span.line, max(finding.span.end_line, layout.home(finding.span.line)) + 1)
        return any(finding.code in silenced.get(line, ()) for line in (0, *lines))

    return [finding for finding in findings if not is_silenced(finding)]


def suppressions(module: Module, findings: Sequence[Finding]) -> list[Fix]:
    """For each finding, the edit that silences it."""
    layout = _layout(module)
    return [_suppression(module, layout, each) for each in findings]


def _suppression(module: Module, layout: _Layout, finding: Finding) -> Fix:
    title, line = f"Ignore {finding.code} on this line", layout.home(finding.span.line)
    comment = layout.comments.get(line)
    if comment and (found := OURS.search(comment.string)) and found["rules"] and not found["file"]:
        place = module.offset(line) + comment.start[1] + found.end("rules")
        return Fix(title, (Splice(place, place, f", {finding.code}"),))
    place = module.offset(line) + len(module.lines[line - 1].rstrip())
    return Fix(title, (Splice(place, place, f"  # kernelopt: ignore[{finding.code}]"),))


def _layout(module: Module) -> _Layout:
    layout = _Layout({}, [])
    # The tokenizer refuses a few odd indentations that the parser takes. The comments above one still count.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(module.text).readline):
            if token.type == tokenize.COMMENT:
                layout.comments[token.start[0]] = token
            elif token.type in (tokenize.NL, tokenize.NEWLINE):
                layout.breaks.append(token.start[0])
    return layout
