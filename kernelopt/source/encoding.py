"""Between a Python file's bytes and its text, keeping the encoding and the line ends."""

import difflib
import io
import tokenize
from collections.abc import Iterator

from kernelopt.errors import KernelOptError


def encoding_of(content: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(content).readline)[0]


def split_lines(text: str) -> list[str]:
    """Splits where Python does; str.splitlines also splits at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def decode_source(content: bytes, name: str) -> str:
    """The text, with every line end made a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding_of(content)).read()
    except (SyntaxError, UnicodeError) as error:
        raise KernelOptError(f"{name} is not readable as Python source: {error}") from error


def changed_spans(old: list[str], new: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Each run of old lines that differs, as (start, stop, its replacement)."""
    for tag, start, stop, new_start, new_stop in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield start, stop, new[new_start:new_stop]


def encode_like(original: bytes, text: str) -> bytes:
    """`text` as a file in which each line that it shares with `original` keeps its bytes."""
    encoding = encoding_of(original)
    lines = split_lines(original.decode(encoding))
    if not any("\r" in line for line in lines):
        return text.encode(encoding)
    line_end = next(line for line in lines if line.endswith(("\r", "\n")))
    line_end = line_end[len(line_end.rstrip("\r\n")) :]
    old = split_lines(decode_source(original, "the file"))
    for start, stop, replacement in reversed(list(changed_spans(old, split_lines(text)))):
        lines[start:stop] = [line.replace("\n", line_end) for line in replacement]
    return "".join(lines).encode(encoding)


def unified_diff(name: str, old: bytes, new: bytes) -> str:
    """A patch that `git apply` and `patch -p1` take."""
    before, after = (split_lines(side.decode(encoding_of(side).removesuffix("-sig"))) for side in (old, new))
    lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n" for line in lines)
