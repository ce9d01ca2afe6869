"""The store: run folders, and a SQLite index of them."""

import contextlib
import dataclasses
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.store.runs import FORMAT, MALFORMED, RunFolder
from kernelopt.system.files import require_format, writing

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY, started TEXT NOT NULL, target TEXT NOT NULL, outcome TEXT, speedup REAL, gpu TEXT
);
CREATE TABLE IF NOT EXISTS lessons (
    id TEXT PRIMARY KEY, approach TEXT NOT NULL, text TEXT NOT NULL, speedup REAL NOT NULL, replaces TEXT
);
CREATE TABLE IF NOT EXISTS tries (id TEXT PRIMARY KEY, approach TEXT NOT NULL, succeeded INTEGER NOT NULL);
"""
DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


@dataclass(frozen=True)
class RunSummary:
    run: str
    started: str
    target: str  # or why the run cannot be read
    outcome: str | None = None  # None while it runs, or if it was cut short
    speedup: float | None = None
    gpu: str | None = None


def make_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(exist_ok=True)
        ignore = folder / ".gitignore"
        if not ignore.exists() or not ignore.stat().st_size:  # a kill or a full disk leaves it empty
            ignore.write_bytes(b"*\n")


class Store:
    """The folders are the truth. The index spares a listing from reading those whose result it knows."""

    def __init__(self, project: Path) -> None:
        self.path = project / ".kernelopt"

    def begin_run(self, target: str, manifest: dict[str, Any], files: Mapping[str, bytes] | None = None) -> RunFolder:
        """`files` are by their hash. The run exists only once it has them all."""
        now = datetime.now(UTC)
        folder = RunFolder(self.path / "runs" / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
        with self.index():  # which refuses a newer store
            folder.begin({"target": target, "started": now.isoformat(timespec="seconds"), **manifest}, files or {})
        return folder

    def finish_run(self, folder: RunFolder, result: dict[str, Any]) -> None:
        """A folder that lies elsewhere is not listed."""
        if folder.path.resolve().parent != (self.path / "runs").resolve():
            folder.finish(result)
            return
        self.unlist(folder)  # so that a kill after the next line leaves no earlier outcome in the index
        folder.finish(result)
        with contextlib.suppress(KernelOptError), self.index() as index:
            index.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", dataclasses.astuple(_read(folder)))

    def unlist(self, folder: RunFolder) -> None:
        with self.index() as index:
            index.execute("DELETE FROM runs WHERE run = ?", (folder.path.name,))

    def summaries(self) -> list[RunSummary]:
        """Newest first."""
        rows = self.rows("SELECT run, started, target, outcome, speedup, gpu FROM runs WHERE outcome IS NOT NULL")
        known = {row[0]: RunSummary(*row) for row in rows}
        found = [known.get(folder.path.name) or _read(folder) for folder in reversed(self.folders())]
        return sorted(found, key=lambda summary: summary.started, reverse=True)

    def folders(self) -> list[RunFolder]:
        """In the order in which they were made, or copied in."""
        made = {}
        for manifest in self.path.glob("runs/*/run.json"):
            with contextlib.suppress(OSError):  # another command has just removed it
                made[manifest.parent] = manifest.stat().st_mtime_ns
        return [RunFolder(path) for path in sorted(made, key=lambda path: (made[path], path))]

    def folder(self, run: str) -> RunFolder:
        """`run` is the name of one in the store, or the path of a run's folder."""
        for path in (self.path / "runs" / run if Path(run).name == run else Path(run), Path(run)):
            if (path / "run.json").is_file():
                return RunFolder(path.resolve())
        raise KernelOptError(f"there is no run {run} in {self.path}; `kernelopt runs` lists them")

    def rows(self, query: str) -> list[Any]:
        """It makes no index where there is none, so it works on a disk that is full or read-only."""
        if not (self.path / "index.sqlite").exists():
            return []
        with self._connection() as (index, version):
            return index.execute(query).fetchall() if version else []

    @contextlib.contextmanager
    def index(self) -> Iterator[sqlite3.Connection]:
        make_folder(self.path)
        with self._connection() as (index, version):
            index.executescript(SCHEMA)
            if version == 0:
                index.execute(f"PRAGMA user_version = {FORMAT}")
            yield index

    @contextlib.contextmanager
    def _connection(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        file = self.path / "index.sqlite"
        try:
            with contextlib.closing(sqlite3.connect(file, timeout=30)) as index, index:
                (version,) = index.execute("PRAGMA user_version").fetchone()
                require_format(version, FORMAT, self.path)
                yield index, version
        except (OSError, sqlite3.Error) as error:
            remedy = f"; delete {file.name}, which loses only the agents' lessons"
            is_damaged = getattr(error, "sqlite_errorname", None) in DAMAGED
            raise KernelOptError(f"cannot use the store in {self.path}: {error}{remedy * is_damaged}") from error


def _read(folder: RunFolder) -> RunSummary:
    name = folder.path.name
    try:
        manifest, result = folder.manifest(), folder.result()
        ending = (result["outcome"], result["speedup"], result["machine"]["gpu"]) if result else ()
        return RunSummary(name, str(manifest["started"]), str((result or manifest)["target"]), *ending)
    except KernelOptError as error:
        return RunSummary(name, "", f"({error})")
    except (OSError, *MALFORMED):
        return RunSummary(name, "", "(it is damaged)")
