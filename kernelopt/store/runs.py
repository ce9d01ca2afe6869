"""A run's folder. It is self-contained and names no absolute path, so it can move to another machine.

run.json        what was asked: the format version, the target and its snapshot
journal.jsonl   each step, appended as it happens
result.json     the outcome, once there is one
files/<hash>    every file that the others name
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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

    @property
    def id(self) -> str:
        return self.path.name

    def begin(self, manifest: dict[str, Any]) -> None:
        (self.path / "files").mkdir(parents=True)
        self._write("run.json", {"format": FORMAT, **manifest})

    def finish(self, result: dict[str, Any]) -> None:
        self._write("result.json", result)

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.path / "run.json").read_bytes())
        require_format(manifest["format"], f"run {self.id}")
        return manifest

    def result(self) -> dict[str, Any] | None:
        self.manifest()
        path = self.path / "result.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def keep(self, blobs: Blobs, names: Iterable[str]) -> None:
        for name in names:
            if not (path := self.path / "files" / name).exists():
                path.write_bytes(blobs[name])

    def load_files(self, blobs: Blobs) -> None:
        for path in (self.path / "files").iterdir():
            blobs.add(path.read_bytes())

    def append(self, entry: dict[str, Any]) -> None:
        with (self.path / "journal.jsonl").open("ab") as journal:
            journal.write(json.dumps(entry).encode() + b"\n")

    def recover_entries(self) -> list[dict[str, Any]]:
        """The journal. A last line that a kill cut short is removed, so that the run can go on."""
        path = self.path / "journal.jsonl"
        content = path.read_bytes() if path.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:
            os.truncate(path, len(whole))
        return [json.loads(line) for line in whole.splitlines()]

    def _write(self, name: str, value: dict[str, Any]) -> None:
        draft = self.path / f"{name}.part"
        draft.write_text(json.dumps(value, indent=1), "utf-8")
        draft.replace(self.path / name)
