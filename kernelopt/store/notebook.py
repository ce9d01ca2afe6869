"""What an editor shows on one file's kernels, kept so that it survives a restart."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.wire import digest
from kernelopt.store.index import make_folder
from kernelopt.store.runs import FORMAT, require_format
from kernelopt.targets.version import Version

Kind = Literal["profile", "result", "verdict", "hint", "failure"]
Severity = Literal["error", "warning", "information"]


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
class Winner:
    run: str
    texts: dict[str, str]  # of the files that it changes, by their paths in the entry's version
    title: str
    summary: tuple[str, ...]  # what there is to say besides the gates
    label: str  # for when it has been applied
    gates: tuple[GateRow, ...] = ()
    kernels: tuple[str, ...] = ()  # that then bear the label; none for the entry's own


@dataclass(frozen=True)
class Entry:
    """It holds for as long as the kernel's code is as in `version`."""

    kind: Kind
    kernel: str
    version: Version
    notes: tuple[Note, ...] = ()
    label: str | None = None
    description: str | None = None
    winner: Winner | None = None
    has_counters: bool = False  # in its description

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


def _path(root: Path, file: str, suffix: str) -> Path:
    return root / ".kernelopt/editor" / f"{Path(file).stem[:40]}-{digest(file.encode(errors='replace'))[:12]}{suffix}"


def load_notebook(root: Path, file: str) -> Notebook:
    """A damaged one counts as empty: it holds nothing that cannot be measured again."""
    path = _path(root, file, ".json")
    try:
        content = json.loads(path.read_bytes())
        require_format(content["format"], path)
        return decode(Notebook, content)
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return Notebook()


def save_notebook(root: Path, file: str, notebook: Notebook) -> None:
    """Opening and saving files alone leaves nothing in the project."""
    load_notebook(root, file)  # which refuses a newer format
    if notebook.entries or _path(root, file, ".json").exists():
        save_beside(root, file, ".json", json.dumps(encode(notebook)))


def save_beside(root: Path, file: str, suffix: str, text: str) -> Path:
    path = _path(root, file, suffix)
    try:
        make_folder(root / ".kernelopt")
        path.parent.mkdir(exist_ok=True)
        (draft := path.with_suffix(".part")).write_text(text, "utf-8")
        return draft.replace(path)
    except OSError as error:
        raise KernelOptError(f"cannot write {path}: {error.strerror}") from error
