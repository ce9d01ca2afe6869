"""Each command, from its arguments to what it prints."""

import argparse
import importlib
import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelopt.cli import report
from kernelopt.commands.doctor import doctor
from kernelopt.commands.optimize import optimize
from kernelopt.commands.profile import profile
from kernelopt.commands.verify import verify, verify_against
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode, encode
from kernelopt.pool.control import Control
from kernelopt.search.result import Result
from kernelopt.settings import USER_KEYS, Settings, load_settings, project_root
from kernelopt.store.index import Store
from kernelopt.targets.base import Request
from kernelopt.targets.snapshot import write

UNMEASURED = "Not applied: no GPU has timed this edit. To write it anyway, add --accept-unmeasured."


@dataclass(frozen=True)
class Answer:
    json: Any
    text: Iterable[str]
    status: int = 0


def _settings(args: argparse.Namespace) -> Settings:
    chosen = {name: getattr(args, name, None) for name in USER_KEYS}
    return load_settings(project_root(Path.cwd()), chosen)


def _request(args: argparse.Namespace) -> Request:
    file, separator, name = args.target.rpartition("::")
    return Request(
        Path(file if separator else name), name if separator else None, args.workload and Path(args.workload)
    )


def _from_here(result: Result) -> Result:
    """A run's commands are for the project's root, which the current folder may not be."""
    root = os.path.relpath(project_root(Path.cwd()))
    if root == ".":
        return result
    rejected = [replace(r, repeat=r.repeat and f"(cd {shlex.quote(root)} && {r.repeat})") for r in result.rejected]
    return replace(result, rejected=tuple(rejected))


def _optimize(args: argparse.Namespace, control: Control) -> Answer:
    request, output = _request(args), Path(args.output) if args.output else None
    if output and (output.is_dir() or not output.resolve().parent.is_dir()):
        raise KernelOptError(f"cannot write {output}: it is not a file in a folder that exists")
    in_place = output is not None and output.resolve() == request.file.resolve()
    done = optimize(request, _settings(args), control)
    result, applied, notes = _from_here(done.result), False, []
    try:
        if output and not in_place:
            write(output, done.content)
        if (args.apply or in_place) and result.files:
            applied = result.outcome == "optimized" or args.accept_unmeasured
            if applied:
                done.apply()
            notes = [f"Applied to {request.file}." if applied else UNMEASURED]
    except KernelOptError as error:
        raise KernelOptError(f"{error}; `kernelopt runs {result.run}` shows the result") from error
    if args.format == "json":
        for note in notes:
            control.progress(note)
    return Answer(encode(result) | {"applied": applied}, [*report.result(result), *notes])


def _profile(args: argparse.Namespace, control: Control) -> Answer:
    found = profile(_request(args), _settings(args), control)
    kernels = [
        {"name": launch.kernel, "call": number, "time_ms": launch.time_ms, "grid": launch.grid, **encode(launch.binary)}
        for number, call in enumerate(found.calls)
        for launch in call.launches
    ]
    calls = [{name: value for name, value in encode(call).items() if name != "launches"} for call in found.calls]
    return Answer(encode(found) | {"kernels": kernels, "calls": calls}, report.profile(found))


def _verify(args: argparse.Namespace, control: Control) -> Answer:
    if (args.candidate is None) == (args.against is None):
        raise KernelOptError("verify takes BASELINE CANDIDATE, or --against REV FILE (see `kernelopt verify --help`)")
    if args.against is None:
        found = verify(_request(args), Path(args.candidate), _settings(args), control)
    else:
        found = verify_against(args.against, _request(args), _settings(args), control)
    verdict = found.verdict
    document = encode(found) | {
        "verdict": "accept" if verdict.correct else "reject",
        "gates": encode(verdict.gates),
        "speedup": verdict.speed.speedup if verdict.speed else None,
        "timing": encode(verdict.speed),
    }
    return Answer(document, report.verification(found), 0 if verdict.correct else 1)


def _runs(args: argparse.Namespace, _: Control) -> Answer:
    store = Store(project_root(Path.cwd()))
    if args.run is None:
        summaries = store.summaries()
        return Answer(encode(summaries), report.runs(summaries))
    result = store.result(args.run)
    shown = _from_here(decode(Result, result))
    return Answer(result | {"rejected": encode(shown.rejected)}, report.result(shown))


def _doctor(args: argparse.Namespace, control: Control) -> Answer:
    diagnosis = doctor(_settings(args), control)
    return Answer(encode(diagnosis), report.diagnosis(diagnosis))


def serve(args: argparse.Namespace) -> None:
    # By name, since imports point from the server to this package and never back.
    importlib.import_module("kernelopt_server.server").serve(args.python)


HANDLERS: dict[str, Callable[[argparse.Namespace, Control], Answer]] = {
    "optimize": _optimize,
    "profile": _profile,
    "verify": _verify,
    "runs": _runs,
    "doctor": _doctor,
}
