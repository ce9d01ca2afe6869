"""Finds the JSON or the Python in a model's reply. Nothing here raises, or takes more than linear time."""

import ast
import json
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

from kernelopt.llm.fences import Block, blocks

SURROGATE = re.compile("[\ud800-\udfff]")
# Stricter than a brace, which prose and code are full of.
JSON_START = re.compile(r'(?:\[\s*+)?\{\s*+(?://[^\n{]*+\s*+)?"[^"\n]*+"\s*+:')
JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\n]*+|```|[^\s"{}\[\],/`]++|\S', re.DOTALL)
ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})?')
PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
DEEPEST = 64
PYTHON = re.compile(r"(?:i?python|py)[23]?|triton|helion")
DEFINITION = re.compile(r"^[ \t]*+(?:async )?def \w++ ?\(", re.MULTILINE)
CODE_START = re.compile(r"^(?:import \w|from [\w.]++ import |@\w|(?:async )?def \w|class \w++[(:])", re.MULTILINE)


def encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return SURROGATE.sub("\ufffd", text)


def json_object(text: str) -> dict[str, Any] | None:
    """The last complete top-level object. Where there is only a list, `{"items": list}`."""
    fenced = blocks(text)
    values = list(_values(text))
    # A dictionary in a block of code is an illustration, unless there is nothing else.
    in_code = {repr(value) for block in fenced if not _may_be_json(block) for value in _values(block.text)}
    values = [value for value in values if repr(value) not in in_code] or values
    if not values:
        wholes = [text, *(block.text for block in fenced if _may_be_json(block))]
        values = [value for whole in wholes if (value := _whole(whole.strip())) is not None]
    objects = [value for value in values if isinstance(value, dict)]
    if objects:
        return objects[-1]
    return {"items": values[-1]} if values else None


def python_code(text: str) -> str | None:
    """Code that does not parse is returned too, so that the model can be shown its syntax error."""
    text = encodable(text).replace("\r\n", "\n")
    if DEFINITION.search(text) and _statements(bare := _tidy(text)):
        return bare
    fenced = blocks(text)
    if not fenced:
        start = CODE_START.search(text)
        return _tidy(text[start.start() :]) if start and DEFINITION.search(text, start.start()) else None
    pieces = [_tidy(block.text) for block in fenced if _is_python(block)]
    if any(DEFINITION.search(piece) for piece in pieces):
        # What neither parses nor defines anything is a fragment, quoted to explain the rest.
        pieces = [piece for piece in pieces if DEFINITION.search(piece) or _statements(piece)]
    return "\n\n".join(pieces) or None


def _may_be_json(block: Block) -> bool:
    return not block.language or block.language.startswith("json")


def _values(text: str) -> Iterator[dict[str, Any] | list[Any]]:
    """Goes on after a value that is broken or cut off, never inside it: a part must not pass for the whole."""
    position = 0
    while start := JSON_START.search(text, position):
        value, position = _value_at(text, start.start())
        if value is not None:
            yield value


def _whole(text: str) -> dict[str, Any] | list[Any] | None:
    value, end = _value_at(text, 0) if text.startswith(("{", "[")) else (None, 0)
    return value if end == len(text) else None


def _value_at(text: str, start: int) -> tuple[dict[str, Any] | list[Any] | None, int]:
    tokens: list[str] = []
    depth = deepest = 0
    for found in JSON_TOKEN.finditer(text, start):
        token = found[0]
        if token == "```":
            return None, found.end()
        if token in ("{", "["):
            depth += 1
            deepest = max(deepest, depth)
        elif token in ("}", "]"):
            depth -= 1
            if tokens[-1] == ",":
                tokens.pop()
        if not token.startswith("//"):
            tokens.append(_mended(token))
        if depth == 0:
            return _loaded(" ".join(tokens)) if deepest <= DEEPEST else None, found.end()
    return None, len(text)


def _mended(token: str) -> str:
    if token.startswith('"'):
        return ESCAPE.sub(lambda escape: escape[0] if escape[1] else "\\\\", token)
    return PYTHON_CONSTANTS.get(token, token)


def _loaded(text: str) -> Any:
    try:
        return _writable(json.loads(text, strict=False))
    except ValueError:
        return None


def _writable(value: object) -> object:
    """As strict JSON in UTF-8, for the journal and the editor."""
    if isinstance(value, dict):
        return {encodable(key): _writable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_writable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return encodable(value) if isinstance(value, str) else value


def _is_python(block: Block) -> bool:
    if block.language:
        return bool(PYTHON.fullmatch(block.language) and block.text.strip())
    code = _tidy(block.text)
    statements = _statements(code)
    if statements is None:
        is_diff = re.search(r"^(?:@@ |\+\+\+ )", code, re.MULTILINE)
        return bool(DEFINITION.search(code) or CODE_START.search(code)) and not is_diff
    # JSON, a word, and "time: 3" all parse.
    return any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in statements)


def _tidy(code: str) -> str:
    return textwrap.dedent(code).lstrip("\n").rstrip() + "\n"


def _statements(code: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
