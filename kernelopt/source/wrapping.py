"""Breaks the calls and signatures that an edit has made too long, as a formatter would."""

import ast
import re

from kernelopt.source.encoding import split_lines

SHORTEST_LIMIT = 100
LONGEST_LIMIT = 120


def wrap_new_lines(old: str, new: str) -> str:
    """Only lines that `old` does not have are touched, and only those that are a whole statement."""
    known = set(split_lines(old))
    limit = min(max(SHORTEST_LIMIT, *(len(line.rstrip()) for line in known)), LONGEST_LIMIT)
    step = "\t" if "\n\t" in old else "    "
    return "".join(
        line if line in known or len(line.rstrip()) <= limit else _wrapped(line, limit, step)
        for line in split_lines(new)
    )


def _wrapped(line: str, limit: int, step: str) -> str:
    code = line.strip()
    indent, end = line[: len(line) - len(line.lstrip())], line[len(line.rstrip()) :]
    starts = _item_starts(code) if code.isascii() and "#" not in code else []
    closing = re.search(r",?\s*(\):?)$", code)
    if not starts or not closing or not code[: starts[0]].endswith("("):
        return line
    inner = code[starts[0] : closing.start()]
    if len(indent + step + inner) <= limit:
        lines = [inner]
    else:
        pieces = [code[start:stop].rstrip() for start, stop in zip(starts, [*starts[1:], closing.start()], strict=True)]
        if not all(piece.endswith(",") for piece in pieces[:-1]):
            return line
        lines = [*pieces[:-1], f"{pieces[-1]},"]
    body = "".join(f"{indent}{step}{each}\n" for each in lines)
    return f"{indent}{code[: starts[0]]}\n{body}{indent}{closing[1]}{end}"


def _item_starts(code: str) -> list[int]:
    try:
        (statement,) = ast.parse(f"{code} pass" if code.startswith("def ") else code).body
    except (SyntaxError, ValueError):
        return []
    if isinstance(statement, ast.FunctionDef):
        return [] if statement.returns else [arg.col_offset for arg in statement.args.args]
    call = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    if not isinstance(call, ast.Call) or call.end_col_offset != len(code):
        return []
    return sorted([*(arg.col_offset for arg in call.args), *(keyword.col_offset for keyword in call.keywords)])
