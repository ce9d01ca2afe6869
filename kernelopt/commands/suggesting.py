"""The commands that are likely to launch a file's kernels, to offer for recording."""

import contextlib
import re
import shlex
from pathlib import Path

from kernelopt.lint.files import python_files
from kernelopt.source.entries import top_level_names
from kernelopt.source.essence import statements
from kernelopt.source.module import Module

MOST = 5
MOST_BYTES = 1 << 20
TEST = re.compile(r"test_.*|.*_test")
SCRIPT = re.compile(r"^if __name__ ==", re.MULTILINE)


def likely_commands(file: Path, text: str, project: Path) -> list[str]:
    """The tests and scripts that name the file, what it defines, or at least its package; the likeliest first."""
    imported = {name for each in statements(text) if each.essence.startswith("Import") for name in each.binds}
    own = top_level_names(Module(text)) - imported
    packages = {folder.name for folder in file.parents if (folder / "__init__.py").is_file()}
    found = []
    for path, error in python_files(project, lambda *_: False):
        with contextlib.suppress(OSError):
            if error or not path.is_file() or path.stat().st_size > MOST_BYTES:
                continue
            content, is_test = path.read_text("utf-8", errors="replace"), bool(TEST.fullmatch(path.stem))
            words = set(re.findall(r"\w+", content)) if is_test or SCRIPT.search(content) else set()
            if path == file and words:
                found.append(((True, 0, is_test), path))
            elif words & {file.stem, *packages}:
                found.append(((file.stem in path.stem, len(words & {file.stem, *own}), is_test), path))
    best = sorted(found, key=lambda each: each[0], reverse=True)[:MOST]
    return [_command(path.relative_to(project).as_posix(), is_test) for (*_, is_test), path in best]


def _command(path: str, is_test: bool) -> str:
    return shlex.join(["python", *["-m", "pytest"] * is_test, "./" * path.startswith("-") + path])
