"""Writes results to the user's files."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.system.editing import write_all
from kernelopt.targets.change import shown


def changed_files(done: Optimization) -> dict[Path, bytes]:
    return {done.target.snapshot.origins[path]: done.target.blobs[name] for path, name in done.result.files.items()}


def apply(done: Optimization) -> None:
    if (refusal := apply_all([done])[0]) is not None:
        raise KernelOptError(refusal)


def apply_all(runs: Sequence[Optimization]) -> list[str | None]:
    """Returns why each was not applied, if it was not. One outdates another only if that one imports what it edits."""
    written, refusals = dict[Path, bytes](), list[str | None]()
    for done in runs:
        try:
            _require_unchanged(done, written)
            write_all(changed_files(done), last_check=functools.partial(_require_unchanged, done, written))
            written |= changed_files(done)
            refusals.append(None)
        except KernelOptError as error:
            refusals.append(str(error))
    return refusals


def _require_unchanged(done: Optimization, written: Mapping[Path, bytes]) -> None:
    """A file may have its new text already, so an edit that a power cut left half made can be finished."""
    changed = next(map(shown, sorted(written.keys() & _rests_on(done))), None)
    if changed := changed or done.target.snapshot.outdated({**written, **changed_files(done)}):
        raise KernelOptError(f"{changed} has changed since the result was verified, so it was not applied")


def _rests_on(done: Optimization) -> set[Path]:
    snapshot, subject = done.target.snapshot, done.target.subject
    starts = (subject.path, subject.workload, subject.entry_path, *subject.between, *done.result.files)
    return {snapshot.origins[path] for start in starts for path in snapshot.imported_by(start)}
