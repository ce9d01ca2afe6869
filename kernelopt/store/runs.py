"""A run's folder. It is self-contained and names no absolute path, so it can move to another machine.

run.json        what was asked: the format version, the target and its snapshot
journal.jsonl   each step, appended as it happens
result.json     the outcome of the last command
requests.jsonl  the open requests, if they travel in batch files
files/<hash>    every file that the others name
"""

import contextlib
import functools
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.system.files import DRAFT, rename, replace_file, require_format, writing

FORMAT = 1
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
# The name of run.json while the folder is being made or removed. A folder that is being copied in never has it.
MARK_OF_DEBRIS = "not-a-run.json"
CLAIM_S = 1.0  # another command may hold the lock for a moment, to see whether it is free


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @functools.cached_property
    def id(self) -> str:
        """It stays when the folder is renamed, since batch files name it."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return str(json.loads((self.path / "run.json").read_bytes())["run"])
        return self.path.name

    @property
    def requests(self) -> Path:
        return self.path / "requests.jsonl"

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    def begin(self, manifest: dict[str, Any], files: Mapping[str, bytes]) -> None:
        with writing(self.path):
            self.path.mkdir(parents=True)
            try:
                mark = self.path / MARK_OF_DEBRIS
                mark.write_bytes(_document({"format": FORMAT, "run": self.path.name, **manifest}))
                (self.path / "files").mkdir()
                for name, content in files.items():
                    (self.path / "files" / name).write_bytes(content)
                rename(mark, self.path / "run.json")
            except OSError:
                shutil.rmtree(self.path, ignore_errors=True)
                raise

    def finish(self, result: dict[str, Any]) -> None:
        replace_file(self.path / "result.json", _document(result))

    def set_requests(self, lines: Sequence[str]) -> None:
        if lines:
            replace_file(self.requests, "".join(lines).encode())
        else:
            self.requests.unlink(missing_ok=True)

    def remove(self, unless_used_after: float) -> bool:
        """It stops being a run in one step, which needs no space. False if it is in use."""
        try:
            with FileLock(self.path / "lock", timeout=0) if self._has_lock() else contextlib.nullcontext():
                if self.used() > unless_used_after:
                    return False
                rename(self.path / "run.json", self.path / MARK_OF_DEBRIS)
        except (Timeout, FileNotFoundError):
            return False
        shutil.rmtree(self.path / "files", ignore_errors=True)  # first, so that the mark is there if a kill comes
        shutil.rmtree(self.path, ignore_errors=True)
        return True

    def used(self) -> float:
        """When it was last written to."""
        later = (path for name in ("journal.jsonl", "result.json") if (path := self.path / name).exists())
        return max(path.stat().st_mtime for path in (self.path / "run.json", *later))

    def has_gone_on(self, outcome: str) -> bool:
        """Since its result. A command ends its steps with its seconds, and only a late reply may come after those."""
        steps = [entry for entry in self.entries() if "reply" not in entry or outcome == "waiting"]
        return any("seconds" in entry for entry in steps) and "seconds" not in steps[-1]

    def has_replies(self) -> bool:
        """Without parsing the journal, since this is asked of every run."""
        return b'\n{"reply":' in b"\n" + self._whole_lines()

    def is_claimed(self) -> bool:
        if not self._has_lock():
            return False
        try:
            with FileLock(self.path / "lock", timeout=0):
                return False
        except Timeout:
            return True

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / "run.json").read_bytes())
            require_format(manifest["format"], FORMAT, f"run {self.id}")
        except (ValueError, LookupError, TypeError) as error:
            raise KernelOptError(f"run.json of run {self.id} is damaged: {error!r}") from error
        return manifest

    def result(self) -> dict[str, Any] | None:
        self.manifest()
        path = self.path / "result.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def keep(self, blobs: Blobs, names: Iterable[str]) -> None:
        for name in names:
            if not (path := self.path / "files" / name).exists():
                replace_file(path, blobs[name])

    def load_files(self, blobs: Blobs) -> None:
        for path in (self.path / "files").iterdir():
            blobs.add(path.read_bytes())

    def append(self, entry: dict[str, Any]) -> None:
        """Half a line is taken back, since another thread's entry may still find room after it."""
        with writing(self.journal):
            size = self.journal.stat().st_size if self.journal.exists() else 0
            try:
                with self.journal.open("ab") as journal:
                    journal.write(json.dumps(entry).encode() + b"\n")
            except OSError:
                with contextlib.suppress(OSError):
                    os.truncate(self.journal, size)
                raise

    def entries(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line) for line in self._whole_lines().splitlines()]
        except ValueError as error:
            raise KernelOptError(f"the journal of run {self.id} is damaged: {error}") from error

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """For the one command that may write to the folder. What a kill left half written is removed."""
        with writing(self.path):
            try:
                lock = FileLock(self.path / "lock").acquire(timeout=CLAIM_S)
            except Timeout:
                raise KernelOptError(f"run {self.id} is going on in another process") from None
        with lock:
            if not (self.path / "run.json").exists():
                raise KernelOptError(f"run {self.id} has just been removed")
            self.manifest()
            with writing(self.journal):
                self.journal.open("ab").close()  # which shows that the run has been claimed
            if self.journal.stat().st_size != (whole := len(self._whole_lines())):
                os.truncate(self.journal, whole)
            for draft in [*self.path.glob(f"*{DRAFT}"), *self.path.glob(f"files/*{DRAFT}")]:
                draft.unlink()
            yield

    def _has_lock(self) -> bool:
        """Taking a lock makes its file, which a dry run and a full disk must do without."""
        return (self.path / "lock").exists()

    def _whole_lines(self) -> bytes:
        content = self.journal.read_bytes() if self.journal.exists() else b""
        return content[: content.rfind(b"\n") + 1]


def _document(value: dict[str, Any]) -> bytes:
    return json.dumps(value, indent=1).encode()
