"""What the store holds, what of it may go, and removing that."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelopt.errors import KernelOptError
from kernelopt.jobs.plurals import counted
from kernelopt.store.index import Store
from kernelopt.store.runs import MALFORMED, MARK_OF_DEBRIS, RunFolder
from kernelopt.system.files import NewerFormat

# "waiting" is also a run that was cut short after a model had replied.
State = Literal["finished", "cut short", "waiting", "going on", "damaged", "newer"]
SPARE: tuple[State, ...] = ("finished", "cut short")
MB = 2**20
START_S = 60  # a run is made a moment before it is claimed


@dataclass(frozen=True)
class Holding:
    folder: RunFolder
    state: State
    size: int
    used: float  # when it was last written to


def size_of(path: Path) -> int:
    """Links are not followed."""
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(folder, name).lstat().st_size
    return total


def holdings(store: Store, paid_last: bool = False) -> Iterator[Holding]:
    """The least recently used first. A link to a folder elsewhere is not the store's to remove."""
    found = []
    for folder in store.folders():
        with contextlib.suppress(FileNotFoundError):  # another command has just removed it
            if not folder.path.is_symlink():
                found.append((folder.used(), folder))
    later = []
    for used, folder in sorted(found, key=lambda each: each[0]):
        if paid_last and folder.has_replies():
            later.append((used, folder))
        else:
            yield Holding(folder, _state(folder, used), size_of(folder.path), used)
    yield from (Holding(folder, _state(folder, used), size_of(folder.path), used) for used, folder in later)


def _state(folder: RunFolder, used: float) -> State:
    try:
        if folder.is_claimed():
            return "going on"
        result = folder.result()
        if not (result or folder.journal.exists()) and _is_recent(used):
            return "going on"
        if folder.requests.exists() or (result and result["outcome"] == "waiting"):
            return "waiting"
        if result and not folder.has_gone_on(result["outcome"]):
            return "finished"
        return "waiting" if folder.has_replies() else "cut short"
    except NewerFormat:
        return "newer"
    except (KernelOptError, OSError, *MALFORMED):
        return "damaged"


def _is_recent(moment: float) -> bool:
    return time.time() - moment < START_S


def remove_run(store: Store, holding: Holding) -> bool:
    """False if it has been taken up again since it was looked at."""
    if not holding.folder.remove(unless_used_after=holding.used):
        return False
    with contextlib.suppress(KernelOptError):  # on a full disk; a row without a folder is never shown
        store.unlist(holding.folder)
    return True


def debris(store: Store) -> Iterator[Path]:
    """What a kill left half made or half removed, or a late look at a removed run's lock made again."""
    for folder in store.path.glob("runs/*"):
        with contextlib.suppress(OSError):
            if folder.is_symlink() or (folder / "run.json").exists():
                continue
            names = {path.name for path in folder.iterdir()}
            mark = MARK_OF_DEBRIS if MARK_OF_DEBRIS in names else "lock" if names == {"lock"} else None
            if mark and not _is_recent((folder / mark).stat().st_mtime):
                yield folder


def remove_debris(folders: Iterable[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def keep_within(store: Store, limit_mb: float, say: Callable[[str], None]) -> None:
    """Removes the least recently used runs that nothing waits for. It never fails the command that calls it."""
    with contextlib.suppress(KernelOptError, OSError):
        store.rows("SELECT 1")  # which refuses a newer store
        remove_debris(debris(store))
        excess = size_of(store.path / "runs") - limit_mb * MB
        if excess <= 0:
            return
        removed = 0
        for holding in holdings(store, paid_last=True):
            if holding.state in SPARE and remove_run(store, holding):
                excess, removed = excess - holding.size, removed + 1
            if excess <= 0:
                break
        if removed:
            say(f"removed {counted(removed, 'old run')} to keep the store within {limit_mb:g} MB")
        if excess > 0:
            say(f"warning: the runs that must stay take over {limit_mb:g} MB; `kernelopt clean --dry-run` lists them")
