"""Fenced blocks as models write them: indented, opened after prose, closed on the last line of code, or left open."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

OPENING = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)[ \t]*+([\w+#-]*+)([^`]*+)")
# A fence that is indented this much further is content, such as an example in a docstring.
CONTENT_INDENT = 4


@dataclass(frozen=True)
class Block:
    language: str  # in lower case; empty where none is named
    text: str


def blocks(text: str) -> list[Block]:
    found = []
    lines = iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if opening := _opening(line):
            margin = min(opening.start(), _indent(line) + CONTENT_INDENT) if _indent(line) else 0
            found.append(Block(opening[2].lower(), "\n".join(_content(lines, opening[1], margin))))
    return found


def _opening(line: str) -> re.Match[str] | None:
    opening = OPENING.search(line)
    if opening is None or opening.end() < len(line):
        return None
    after_prose = bool(line[: opening.start()].strip())
    # Python's tracebacks underline with tildes.
    underline = opening[1].startswith("~") and (after_prose or "^" in opening[3])
    return None if underline or (after_prose and opening[3].strip()) else opening


def _content(lines: Iterator[str], fence: str, margin: int) -> Iterator[str]:
    for line in lines:
        stripped = line.rstrip()
        before = stripped.rstrip(fence[0])
        if stripped.endswith(fence) and not before.strip() and _indent(line) < margin + CONTENT_INDENT:
            return
        if stripped.endswith(fence) and before.strip() and fence[0] == "`" and not {"`", "#"} & set(before):
            yield before
            return
        yield line


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
