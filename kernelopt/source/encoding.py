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


def normalized(text: str) -> str:
    """With every line end made a newline."""
    return io.StringIO(text, newline=None).read()


def decode_source(content: bytes, name: str) -> str:
    try:
        return normalized(content.decode(encoding_of(content)))
    except (SyntaxError, UnicodeError) as error:
        raise KernelOptError(f"{name} is not readable as Python source: {error}") from error


def changed_spans(old: list[str], new: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Each run of old lines that differs, as (start, stop, its replacement)."""
    for tag, start, stop, new_start, new_stop in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield start, stop, new[new_start:new_stop]


def with_line_ends_of(original: str, text: str) -> str:
    """Lines that `text` shares with `original` keep their ends; new lines get that of the line they replace."""
    if "\r" not in original:
        return text
    lines = split_lines(original)
    ends = [end for line in lines if (end := line[len(line.rstrip("\r\n")) :])]
    spans = changed_spans(split_lines(normalized(original)), split_lines(text))
    for start, stop, replacement in reversed(list(spans)):
        lines[start:stop] = [line.replace("\n", ends[min(start, len(ends) - 1)]) for line in replacement]
    return "".join(lines)


def encode_like(original: bytes, text: str) -> bytes:
    """`text` as a file in which each line that it shares with `original` keeps its bytes."""
    encoding = encoding_of(original)
    return with_line_ends_of(original.decode(encoding), text).encode(encoding)


def unified_diff(name: str, old: bytes, new: bytes) -> str:
    """A patch that `git apply` and `patch -p1` take."""
    return text_diff(name, *(side.decode(encoding_of(side).removesuffix("-sig")) for side in (old, new)))


def text_diff(name: str, old: str, new: str) -> str:
    lines = difflib.unified_diff(split_lines(old), split_lines(new), f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n" for line in lines)
