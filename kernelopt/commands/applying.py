"""Writes results to the user's files."""

from collections.abc import Sequence
from pathlib import Path

from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.targets.change import shown
from kernelopt.targets.snapshot import write_all


def changed_files(done: Optimization) -> dict[Path, bytes]:
    return {done.target.snapshot.origins[path]: done.target.blobs[name] for path, name in done.result.files.items()}


def apply(done: Optimization) -> None:
    if (refusal := apply_all([done])[0]) is not None:
        raise KernelOptError(refusal)


def apply_all(runs: Sequence[Optimization]) -> list[str | None]:
    """Returns why each was not applied, if it was not. One outdates another only if that one imports what it edits."""
    outdated, written, refusals = [done.target.snapshot.outdated() for done in runs], set[Path](), list[str | None]()
    for done, changed in zip(runs, outdated, strict=True):
        changed = changed or next(map(shown, sorted(written & _rests_on(done))), None)
        try:
            if changed:
                raise KernelOptError(f"{changed} has changed since the result was verified, so it was not applied")
            write_all(changed_files(done))
            written.update(changed_files(done))
            refusals.append(None)
        except KernelOptError as error:
            refusals.append(str(error))
    return refusals


def _rests_on(done: Optimization) -> set[Path]:
    snapshot, subject = done.target.snapshot, done.target.subject
    starts = (subject.path, subject.workload, subject.entry_path, *subject.between, *done.result.files)
    return {snapshot.origins[path] for start in starts for path in snapshot.imported_by(start)}
