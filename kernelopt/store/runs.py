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
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs

FORMAT = 1


def require_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise KernelOptError(
            f"{what} was written by a newer KernelOPT (format {found}, and this one reads {FORMAT}): upgrade it"
        )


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

    def begin(self, manifest: dict[str, Any]) -> None:
        (self.path / "files").mkdir(parents=True)
        self._write("run.json", {"format": FORMAT, "run": self.path.name, **manifest})

    def finish(self, result: dict[str, Any]) -> None:
        self._write("result.json", result)

    def set_requests(self, lines: Sequence[str]) -> None:
        if lines:
            self.requests.write_bytes("".join(lines).encode())
        else:
            self.requests.unlink(missing_ok=True)

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / "run.json").read_bytes())
            require_format(manifest["format"], f"run {self.id}")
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
                (draft := self.path / "file.part").write_bytes(blobs[name])
                draft.replace(path)

    def load_files(self, blobs: Blobs) -> None:
        for path in (self.path / "files").iterdir():
            blobs.add(path.read_bytes())

    def append(self, entry: dict[str, Any]) -> None:
        with (self.path / "journal.jsonl").open("ab") as journal:
            journal.write(json.dumps(entry).encode() + b"\n")

    def entries(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line) for line in self._whole_lines().splitlines()]
        except ValueError as error:
            raise KernelOptError(f"the journal of run {self.id} is damaged: {error}") from error

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """For the one command that may add to the journal. A last line that a kill cut short is removed."""
        try:
            lock = FileLock(self.path / "lock").acquire(timeout=0)
        except Timeout:
            raise KernelOptError(f"run {self.id} is going on in another process") from None
        with lock:
            if (path := self.path / "journal.jsonl").exists():
                os.truncate(path, len(self._whole_lines()))
            yield

    def _whole_lines(self) -> bytes:
        path = self.path / "journal.jsonl"
        content = path.read_bytes() if path.exists() else b""
        return content[: content.rfind(b"\n") + 1]

    def _write(self, name: str, value: dict[str, Any]) -> None:
        draft = self.path / f"{name}.part"
        draft.write_text(json.dumps(value, indent=1), "utf-8")
        draft.replace(self.path / name)
