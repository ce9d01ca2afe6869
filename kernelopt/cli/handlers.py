"""Each command, from its arguments to what it prints."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

from kernelopt.cli import cleaning, models, recording, report, searching, telling
from kernelopt.cli.answer import Answer
from kernelopt.commands.doctor import doctor
from kernelopt.commands.optimize import optimize, resume
from kernelopt.commands.profile import profile
from kernelopt.commands.several import in_its_turn, optimize_all
from kernelopt.commands.verify import verify, verify_against
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.pool.control import Control
from kernelopt.settings import LOCAL, USER_KEYS, Settings, load_settings, project_root
from kernelopt.store.index import Store
from kernelopt.targets.base import Request


def _settings(args: argparse.Namespace) -> Settings:
    chosen = {name: getattr(args, name, None) for name in USER_KEYS}
    if chosen["python"] and not (chosen["worker"] or chosen["ray"]):
        chosen["worker"] = LOCAL  # a flag wins over a worker in the user's file
    return load_settings(project_root(Path.cwd()), chosen)


def _request(args: argparse.Namespace, target: str | None = None) -> Request:
    file, separator, name = (args.target if target is None else target).rpartition("::")
    return Request(
        Path(file if separator else name), name if separator else None, args.workload and Path(args.workload)
    )


def _optimize(args: argparse.Namespace, control: Control) -> Answer:
    requests, settings = [_request(args, target) for target in args.targets], _settings(args)
    searching.require_writable(args)
    if len(requests) == 1 and not requests[0].file.is_dir():
        return searching.answer(args, optimize(requests[0], settings, control), control)
    if args.output:
        raise KernelOptError("--output takes the result of one file")
    return searching.answer_all(args, optimize_all(requests, settings, control), control)


def _resume(args: argparse.Namespace, control: Control) -> Answer:
    settings, replies, runs = _settings(args), [Path(file) for file in args.replies], list(dict.fromkeys(args.runs))
    if args.output and len(runs) > 1:
        raise KernelOptError("--output takes the result of one run")
    searching.require_writable(args)
    for run in runs:
        Store(settings.root).folder(run)
    how = (replies, settings, control, args.remeasure, args.ask_again, args.reply_tokens)
    searches = {run: functools.partial(resume, run, *how) for run in runs}
    if len(runs) == 1:
        return searching.answer(args, searches[runs[0]](), control)
    return searching.answer_all(args, [in_its_turn(*each, control) for each in searches.items()], control)


def _profile(args: argparse.Namespace, control: Control) -> Answer:
    found = profile(_request(args), _settings(args), control, counters=not args.no_counters)
    if found.capture:
        known = {name: value for name, value in encode(found).items() if name != "capture"}
        return Answer(known | models.document(found.capture), models.text(found, found.capture))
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
    if args.run is not None:
        return telling.answer(store.folder(args.run), args.html)
    if args.html is not None:
        raise KernelOptError("--html shows one run: name it (`kernelopt runs` lists them)")
    summaries = store.summaries()
    return Answer(encode(summaries), report.runs(summaries))


def _doctor(args: argparse.Namespace, control: Control) -> Answer:
    diagnosis = doctor(_settings(args), control)
    return Answer(encode(diagnosis), report.diagnosis(diagnosis))


HANDLERS: dict[str, Callable[[argparse.Namespace, Control], Answer]] = {
    "optimize": _optimize,
    "resume": _resume,
    "profile": _profile,
    "verify": _verify,
    "record": recording.record,
    "runs": _runs,
    "clean": cleaning.clean,
    "doctor": _doctor,
}
