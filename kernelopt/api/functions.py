"""optimize, verify and check. They print nothing, set no signal handler, and import no torch."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Unpack

from kernelopt.api.options import AnyPath, Options, settings_of
from kernelopt.api.results import Finding, Gate, Optimization, Verification
from kernelopt.commands import applying
from kernelopt.commands import check as checking
from kernelopt.commands import optimize as optimizing
from kernelopt.commands import verify as verifying
from kernelopt.errors import KernelOptError
from kernelopt.gates import verdict
from kernelopt.pool.control import Control
from kernelopt.targets.base import Request

Progress = Callable[[str], object]


def optimize(
    file: AnyPath,
    *,
    name: str | None = None,
    workload: AnyPath | None = None,
    project: AnyPath | None = None,
    progress: Progress | None = None,
    **settings: Unpack[Options],
) -> Optimization:
    """Searches for a faster version, and takes it through the four gates. Only the result's `apply` edits files."""
    with _command(progress) as control:
        done = optimizing.optimize(_request(file, name, workload), settings_of(project, settings), control)
    result = done.result
    return Optimization(
        outcome=result.outcome,
        speedup=result.speedup,
        reason=result.reason,
        gates=_gates(result.gates),
        diff=result.diff,
        run=result.run,
        files=applying.changed_files(done),
        _write=functools.partial(applying.apply, done),
    )


def verify(
    file: AnyPath,
    candidate: AnyPath | None = None,
    *,
    against: str | None = None,
    name: str | None = None,
    workload: AnyPath | None = None,
    project: AnyPath | None = None,
    progress: Progress | None = None,
    **settings: Unpack[Options],
) -> Verification:
    """Whether `candidate` computes what `file` does, or `file` what it did at the git revision `against`."""
    with _command(progress) as control:
        request, chosen = _request(file, name, workload), settings_of(project, settings)
        if candidate is not None and against is None:
            found = verifying.verify(request, Path(candidate), chosen, control)
        elif candidate is None and against is not None:
            found = verifying.verify_against(against, request, chosen, control)
        else:
            raise TypeError("verify() takes either a candidate or against=REVISION")
    return Verification(
        verdict="accept" if found.verdict.correct else "reject",
        speedup=found.verdict.speed.speedup if found.verdict.speed else None,
        gates=_gates(found.verdict.gates),
        seed=found.seed,
    )


def check(
    path: AnyPath,
    *more: AnyPath,
    select: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    triton_version: str | None = None,
) -> list[Finding]:
    """The static rules, over files and folders. It runs nothing."""
    chosen = {"select": _listed(select), "ignore": _listed(ignore), "triton_version": triton_version}
    with _command(None) as control:
        files = checking.check([os.fspath(each) for each in (path, *more)], chosen, None, False, control)
    return [
        Finding(
            path=Path(file.path),
            line=each.span.line,
            column=each.span.column,
            code=each.code,
            severity=each.severity,
            message=each.message,
        )
        for file in files
        for each in file.findings
    ]


@contextlib.contextmanager
def _command(progress: Progress | None) -> Iterator[Control]:
    """One kind of error, where the command line has one exit status."""

    def report(message: str) -> None:
        if progress:
            progress(message)

    try:
        yield Control(report)
    except OSError as error:
        raise KernelOptError(str(error)) from error


def _request(file: AnyPath, name: str | None, workload: AnyPath | None) -> Request:
    return Request(Path(file), name, None if workload is None else Path(workload))


def _gates(gates: Iterable[verdict.Gate]) -> tuple[Gate, ...]:
    return tuple(Gate(name=gate.name, status=gate.status, detail=gate.detail) for gate in gates)


def _listed(rules: Sequence[str] | None) -> list[str] | None:
    return None if rules is None else [rules] if isinstance(rules, str) else list(rules)
