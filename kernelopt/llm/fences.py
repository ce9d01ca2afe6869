"""Fenced blocks as models write them: indented, opened after prose, closed on the last line of code, or left open."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# Tildes only at the start of a line, and not those with which a traceback underlines.
FENCE = re.compile(r"`{3,}+|^[ \t]*+~{3,}+(?!\^)")
LANGUAGE = re.compile(r"[ \t]*+([\w+#-]*+)(.*)")


@dataclass(frozen=True)
class Block:
    language: str  # in lower case; empty where none is named
    text: str


def blocks(text: str) -> list[Block]:
    found = []
    lines = iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        fences = list(FENCE.finditer(line))
        # Fences in pairs are inline code, and one in the middle of a sentence is only talked about.
        if len(fences) % 2 and (label := LANGUAGE.match(line, fences[-1].end())):
            after_prose = line[: fences[-1].start()].strip()
            if not (after_prose and label[2].strip()):
                content = _content(lines, fences[-1][0].strip(), _indent(line))
                found.append(Block(label[1].lower(), "\n".join(content)))
    return found


def _content(lines: Iterator[str], fence: str, margin: int) -> Iterator[str]:
    in_docstring = False
    for line in lines:
        in_docstring ^= line.count('"""') % 2 == 1
        before = line.rstrip().rstrip(fence[0])
        # A docstring may hold an example, and a comment inline code or a rule of tildes.
        quoted = (in_docstring and _indent(line) > margin) or "#" in before or fence in before
        if line.rstrip().endswith(fence) and not quoted:
            yield before
            return
        yield line


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
