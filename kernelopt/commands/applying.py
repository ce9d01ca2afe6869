"""Writes a result to the user's files."""

from pathlib import Path

from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.targets.snapshot import write_all


def changed_files(done: Optimization) -> dict[Path, bytes]:
    return {done.target.snapshot.origins[path]: done.target.blobs[name] for path, name in done.result.files.items()}


def apply(done: Optimization) -> None:
    if outdated := done.target.snapshot.outdated():
        raise KernelOptError(f"{outdated} has changed since the result was verified, so it was not applied")
    write_all(changed_files(done))
