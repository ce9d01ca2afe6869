"""Record a command's calls, add larger ones, or forget them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.pool.control import Control
from kernelopt.recordings import command as running
from kernelopt.recordings.command import Command
from kernelopt.recordings.shelf import Recording, Shelf, stored_path, together
from kernelopt.recordings.sizes import Sizes, at_sizes
from kernelopt.recordings.spool import collect
from kernelopt.store.index import make_folder
from kernelopt.system.janitor import scratch_folder

SIZE_LIMIT_MB = 256.0


@dataclass(frozen=True)
class Outcome:
    status: int | None  # the command's
    recording: Recording
    warnings: tuple[str, ...] = ()


def record(
    command: Command, project: Path, control: Control, limit_mb: float = SIZE_LIMIT_MB, more: Sequence[Sizes] = ()
) -> Outcome:
    """It replaces what the same command recorded before. Once the command has run, nothing here raises."""
    shelf, name = _shelf(project), _name(stored_path(project, command.folder), *command.words)
    others = {value for key, each in shelf.read().items() if key != name for value in each.values}
    with scratch_folder() as scratch:
        running.prepare(scratch, project, int(limit_mb * 2**20) - shelf.size(others))
        status = running.run(command, scratch, control)
        recording, warnings = collect(scratch / "spool", project)
        for sizes in more:
            try:
                recording = Recording((*recording.calls, *at_sizes(recording.calls, sizes)), recording.missed)
            except KernelOptError as error:
                warnings.append(str(error))
        try:
            if recording.calls or (recording.missed and name not in shelf.read()):  # a failed run loses nothing
                shelf.put(name, recording, {file.name: file for file in (scratch / "spool" / "values").iterdir()})
        except (OSError, KernelOptError) as error:
            return Outcome(status, Recording(), (*warnings, f"the recording could not be saved: {error}"))
    return Outcome(status, recording, tuple(warnings))


def add_sizes(project: Path, more: Sequence[Sizes]) -> None:
    shelf = _shelf(project)
    calls = recorded(project).calls
    for sizes, added in [(sizes, at_sizes(calls, sizes)) for sizes in more]:
        shelf.put(_name(repr(sizes)), Recording(tuple(added)), {})


def recorded(project: Path) -> Recording:
    return together(Shelf(project).read().values())


def forget(project: Path) -> None:
    _shelf(project).clear()


def _shelf(project: Path) -> Shelf:
    make_folder(project / ".kernelopt")
    return Shelf(project)


def _name(*words: str) -> str:
    """The words themselves may hold a secret."""
    return hashlib.sha256(b"\0".join(map(os.fsencode, words))).hexdigest()[:16]
