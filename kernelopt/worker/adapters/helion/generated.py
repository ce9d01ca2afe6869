"""The Triton modules that Helion writes, and the way from their lines back to the user's.

Each is a file that says where it comes from, so any process can compile it and place its faults.
"""

import functools
import importlib.util
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from kernelopt.jobs.wire import digest

PREFIX = "kernelopt_helion_"
MARK = re.compile(r"\s*# src\[(?:(.*):(\d+)(?:-\d+)?|unknown)\]")


@dataclass(frozen=True)
class Origin:
    kernel: str
    file: str
    first_line: int  # of its definition
    lines: list[int]  # the user's line for each generated one


def write(folder: Path, code: str, kernel: str, file: str, first_line: int) -> Path:
    """Without Helion's comments: Triton hashes them, and would compile a kernel again that has only moved."""
    kept, lines = _unmarked(code, Path(file).name, first_line)
    text = "\n".join([*kept, f"# {json.dumps(vars(Origin(kernel, file, first_line, lines)))}\n"])
    path = folder / f"{PREFIX}{digest(text.encode())[:24]}.py"
    if not path.exists():
        folder.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(text, "utf-8")
        draft.replace(path)
    return path


def load(file: Path) -> ModuleType:
    if file.stem not in sys.modules:
        spec = importlib.util.spec_from_file_location(file.stem, file)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[file.stem] = module
    return sys.modules[file.stem]


def origin(file: str) -> Origin | None:
    """None for a file that Helion did not write."""
    return _read(file) if file.rpartition(os.sep)[2].startswith(PREFIX) else None


def source_file(file: str) -> str:
    return found.file if (found := origin(file)) else file


def source_line(file: str, line: int) -> int:
    if found := origin(file):
        return found.lines[line - 1] if 0 < line <= len(found.lines) else found.first_line
    return line


def annotated(file: str) -> str:
    """The code after its imports, with the user's line wherever that changes."""
    shown, last = [], 0
    for number, text in enumerate(Path(file).read_text("utf-8").splitlines()[:-1], 1):
        if text.strip() and not text.startswith(("import ", "from ")):
            line = source_line(file, number) if text.startswith(" ") else last
            shown.append(text if line == last else f"{text}  # line {line}")
            last = line
    return "\n".join(shown)


@functools.cache
def _read(file: str) -> Origin | None:
    try:
        return Origin(**json.loads(Path(file).read_text("utf-8").splitlines()[-1].removeprefix("# ")))
    except (OSError, ValueError, TypeError, IndexError):
        return None


def _unmarked(code: str, name: str, first_line: int) -> tuple[list[str], list[int]]:
    """A run of `# src[file:line]` comments quotes one statement, and holds until the next or the end of its block."""
    kept, lines, marks, in_run = [], [], {-1: first_line}, False
    for text in code.splitlines():
        depth, mark = len(text) - len(text.lstrip()), MARK.match(text)
        marks = {each: line for each, line in marks.items() if each <= depth or not text.strip()}
        if not mark:
            kept.append(text)
            lines.append(marks[max(marks)])
        elif not in_run:
            marks[depth] = int(mark[2]) if mark[1] == name else first_line
        in_run = bool(mark)
    return kept, lines
