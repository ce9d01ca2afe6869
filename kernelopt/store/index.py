"""The store: run folders, and a SQLite index of them."""

import contextlib
import secrets
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.store.runs import FORMAT, RunFolder, require_format

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY, started TEXT NOT NULL, target TEXT NOT NULL, outcome TEXT, speedup REAL, gpu TEXT
);
CREATE TABLE IF NOT EXISTS lessons (
    id TEXT PRIMARY KEY, approach TEXT NOT NULL, text TEXT NOT NULL, speedup REAL NOT NULL, replaces TEXT
);
CREATE TABLE IF NOT EXISTS tries (id TEXT PRIMARY KEY, approach TEXT NOT NULL, succeeded INTEGER NOT NULL);
"""


@dataclass(frozen=True)
class RunSummary:
    run: str
    started: str
    target: str
    outcome: str | None  # None while it runs, or if it was cut short
    speedup: float | None
    gpu: str | None


def make_folder(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


class Store:
    def __init__(self, project: Path) -> None:
        self._folder = project / ".kernelopt"

    def begin_run(self, target: str, manifest: dict[str, Any]) -> RunFolder:
        now = datetime.now(UTC)
        started = now.isoformat(timespec="seconds")
        folder = RunFolder(self._folder / "runs" / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
        with self.index() as index:
            folder.begin({"target": target, "started": started, **manifest})
            index.execute("INSERT INTO runs (run, started, target) VALUES (?, ?, ?)", (folder.id, started, target))
        return folder

    def finish_run(self, folder: RunFolder, result: dict[str, Any]) -> None:
        """A folder that was copied into the store is listed from now on, and one that lies elsewhere is not."""
        folder.finish(result)
        if folder.path.resolve() != (self._folder / "runs" / folder.id).resolve():
            return
        with self.index() as index:
            begun = (folder.id, folder.manifest()["started"], result["target"])
            index.execute("INSERT OR IGNORE INTO runs (run, started, target) VALUES (?, ?, ?)", begun)
            values = (result["outcome"], result["speedup"], result["machine"]["gpu"], folder.id)
            index.execute("UPDATE runs SET outcome = ?, speedup = ?, gpu = ? WHERE run = ?", values)

    def summaries(self) -> list[RunSummary]:
        """Newest first."""
        if not self._folder.exists():
            return []
        with self.index() as index:
            rows = index.execute("SELECT run, started, target, outcome, speedup, gpu FROM runs ORDER BY rowid DESC")
            return [RunSummary(*row) for row in rows]

    def folder(self, run: str) -> RunFolder:
        """`run` is the name of one in the store, or the path of a run's folder."""
        for path in (self._folder / "runs" / run if Path(run).name == run else Path(run), Path(run)):
            if (path / "run.json").is_file():
                return RunFolder(path.resolve())
        raise KernelOptError(f"there is no run {run} in {self._folder}; `kernelopt runs` lists them")

    @contextlib.contextmanager
    def index(self) -> Iterator[sqlite3.Connection]:
        try:
            make_folder(self._folder)
            with contextlib.closing(sqlite3.connect(self._folder / "index.sqlite", timeout=30)) as index, index:
                (version,) = index.execute("PRAGMA user_version").fetchone()
                require_format(version, self._folder)
                index.executescript(SCHEMA)
                if version == 0:
                    index.execute(f"PRAGMA user_version = {FORMAT}")
                yield index
        except (OSError, sqlite3.Error) as error:
            raise KernelOptError(f"cannot use the store in {self._folder}: {error}") from error
