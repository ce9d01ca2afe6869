"""Paths and commands as text, where the systems differ."""

import os
import shlex
import sys
from pathlib import Path


def relative_path(file: Path | str, start: Path | str = os.curdir) -> str:
    """With forward slashes. On Windows no such path leads to another drive, so that one stays absolute."""
    try:
        return Path(os.path.relpath(file, start)).as_posix()
    except ValueError:
        return Path(file).absolute().as_posix()


def is_spelt_as_on_disk(path: Path) -> bool:
    """macOS and Windows find softmax.py under the name Softmax.py too, which an import does not."""
    return not path.with_name(path.name.swapcase()).exists() or path.name in (e.name for e in path.parent.iterdir())


def split_command(line: str) -> list[str]:
    """As a POSIX shell would, except that on Windows a backslash is part of a path."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)
