"""Writes results to the user's files."""

from collections.abc import Sequence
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
    """Returns why each was not applied, if it was not. Of two where one imports what the other edits, the first is."""
    outdated, refusals = [done.target.snapshot.outdated() for done in runs], list[str | None]()
    written, relied_on = set[Path](), set[Path]()
    for done, changed in zip(runs, outdated, strict=True):
        changed = changed or next(map(shown, sorted(written & _rests_on(done))), None)
        try:
            if changed:
                raise KernelOptError(f"{changed} has changed since the result was verified, so it was not applied")
            for file in sorted(relied_on & changed_files(done).keys()):
                raise KernelOptError(
                    f"another result was verified with {shown(file)} as it is, so this was not applied"
                )
            write_all(changed_files(done))
            written.update(changed_files(done))
            relied_on |= _rests_on(done)
            refusals.append(None)
        except KernelOptError as error:
            refusals.append(str(error))
    return refusals


def _rests_on(done: Optimization) -> set[Path]:
    snapshot, subject = done.target.snapshot, done.target.subject
    starts = (subject.path, subject.workload, subject.entry_path, *subject.between, *done.result.files)
    return {snapshot.origins[path] for start in starts for path in snapshot.imported_by(start)}
