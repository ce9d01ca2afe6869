"""What an editor shows on one file's kernels or model, kept so that it survives a restart."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.model import Capture
from kernelopt.jobs.wire import digest
from kernelopt.store.index import make_folder
from kernelopt.store.runs import FORMAT, MALFORMED
from kernelopt.system.files import replace_file, require_format, writing
from kernelopt.targets.version import Version

Kind = Literal["profile", "result", "verdict", "hint", "failure"]
Severity = Literal["error", "warning", "information"]
NAME = re.compile(r".*-[0-9a-f]{12}\.(json|diff)(\.part)?")
PATIENCE_S = 2  # for another window, which holds the lock while it writes one file


@dataclass(frozen=True)
class Note:
    code: str
    message: str
    severity: Severity = "information"
    line: int | None = None  # from 1, in the entry's version; None for the kernel's name


@dataclass(frozen=True)
class GateRow:
    name: str
    status: str
    detail: str


@dataclass(frozen=True)
class Export:
    """A model's result is a file of its own. It is no part of the version, which holds whether or not it is there."""

    path: str  # from the project's root
    module: str  # the name to import
    earlier: str  # its text when the search began; empty if there was no such file


@dataclass(frozen=True)
class Winner:
    run: str
    texts: dict[str, str]  # of the files that it changes, by their paths in the entry's version
    title: str
    summary: tuple[str, ...]  # what there is to say besides the gates
    label: str  # for when it has been applied
    gates: tuple[GateRow, ...] = ()
    kernels: tuple[str, ...] = ()  # that then bear the label; none for the entry's own
    export: Export | None = None  # then the only one of `texts`


@dataclass(frozen=True)
class Entry:
    """It holds for as long as the kernel's code is as in `version`."""

    kind: Kind
    kernel: str  # or model
    version: Version
    notes: tuple[Note, ...] = ()
    label: str | None = None
    description: str | None = None
    winner: Winner | None = None
    has_counters: bool = False  # in its description
    capture: Capture | None = None  # of a model, with the lines of `version`

    @property
    def is_report(self) -> bool:
        """It has diagnostics, and leaves the user nothing to decide."""
        return bool(self.notes) and self.kind != "hint" and self.winner is None


@dataclass
class Notebook:
    entries: tuple[Entry, ...] = ()  # the newest last
    good: Version | None = None  # what a save is compared with
    format: int = FORMAT

    @property
    def hints(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "hint"]

    def has_better(self, profile: Entry) -> bool:
        """Whether there is a profile of the same code with the hardware counters that this one lacks."""
        kernel = profile.kernel
        counted = (each for each in self.entries if each.kernel == kernel and each.has_counters)
        same = (each.version.of_run(kernel) == profile.version.of_run(kernel) for each in counted)
        return not profile.has_counters and any(same)

    def add(self, entry: Entry) -> None:
        self.remove(entry.kernel, entry.kind, "failure")
        self.entries += (entry,)

    def remove(self, kernel: str | None, *kinds: Kind) -> None:
        self.entries = tuple(e for e in self.entries if e.kind not in kinds or kernel not in (None, e.kernel))


def _folder(root: Path) -> Path:
    return root / ".kernelopt/editor"


def _path(root: Path, file: str, suffix: str) -> Path:
    return _folder(root) / f"{Path(file).stem[:40]}-{digest(file.encode(errors='replace'))[:12]}{suffix}"


def load_notebook(root: Path, file: str) -> Notebook:
    return _load(_path(root, file, ".json"))


def _load(path: Path) -> Notebook:
    """A damaged one counts as empty: it holds nothing that cannot be measured again."""
    try:
        content = json.loads(path.read_bytes())
        require_format(content["format"], FORMAT, path)
        return decode(Notebook, content)
    except (OSError, *MALFORMED):
        return Notebook()


def save_notebook(root: Path, file: str, notebook: Notebook, before: tuple[Entry, ...] = ()) -> None:
    """Stores what has changed since its entries were `before`, so what another window has stored meanwhile stays.

    Opening and saving files alone leaves nothing in the project.
    """
    path = _path(root, file, ".json")
    if notebook.entries or path.exists():
        with _locked(root):
            replace_file(path, json.dumps(encode(_merged(_load(path), notebook, before))).encode())


def _merged(stored: Notebook, ours: Notebook, before: tuple[Entry, ...]) -> Notebook:
    dropped = [encode(entry) for entry in before if entry not in ours.entries]
    merged = Notebook(tuple(entry for entry in stored.entries if encode(entry) not in dropped), ours.good)
    for entry in ours.entries:
        if entry not in before:
            merged.remove(entry.kernel, entry.kind)
            merged.entries += (entry,)
    # Another window's hint is about a change since that window's last good version.
    for kernel in {hint.kernel for hint in merged.hints} - {hint.kernel for hint in ours.hints}:
        with contextlib.suppress(KernelOptError):
            if stored.good:
                merged.good = (merged.good or stored.good).with_kernel_of(stored.good, kernel)
    return merged


def save_beside(root: Path, file: str, suffix: str, text: str) -> Path:
    with _locked(root):
        replace_file(path := _path(root, file, suffix), text.encode())
    return path


def clear_notebooks(root: Path) -> None:
    with _locked(root):
        for path in notebook_files(root):
            path.unlink()


def notebook_files(root: Path) -> list[Path]:
    """With their diffs and drafts. It refuses a newer format."""
    found = [path for path in _folder(root).glob("*") if NAME.fullmatch(path.name)]
    for path in found:
        _load(path)
    return found


@contextlib.contextmanager
def _locked(root: Path) -> Iterator[None]:
    make_folder(root / ".kernelopt")
    with writing(_folder(root)):
        _folder(root).mkdir(exist_ok=True)
        with FileLock(_folder(root) / "lock", timeout=PATIENCE_S):
            yield
