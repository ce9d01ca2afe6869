"""What `optimize` and `resume` do with a result: write it, apply it, and say what comes next."""

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kernelopt.cli import report
from kernelopt.cli.answer import Answer
from kernelopt.commands.applying import apply, changed_files
from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.pool.control import Control
from kernelopt.search.result import Result
from kernelopt.settings import project_root
from kernelopt.targets.snapshot import write, write_all

UNMEASURED = "Not applied: no GPU has timed this edit. To write it anyway, add --accept-unmeasured."


def require_writable(args: argparse.Namespace) -> None:
    """Before the search, whose time would be lost."""
    for path in map(Path, filter(None, [args.output, args.requests])):
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise KernelOptError(f"cannot write {path}: it is not a file in a folder that exists")


def from_here(result: Result) -> Result:
    """A run's commands and paths are for the project's root, which the current folder may not be."""
    root = os.path.relpath(project_root(Path.cwd()))
    if root == ".":
        return result
    rejected = [replace(r, repeat=r.repeat and f"(cd {shlex.quote(root)} && {r.repeat})") for r in result.rejected]
    requests = result.requests and os.path.relpath(Path(root, result.requests))
    return replace(result, rejected=tuple(rejected), requests=requests)


def answer(args: argparse.Namespace, runs: Sequence[Optimization], control: Control) -> Answer:
    """The JSON of several runs is a list."""
    if args.requests:
        write(Path(args.requests), "".join(line for run in runs for line in run.requests).encode())
    answers = [_answer(args, run, control) for run in runs]
    documents = [each.json for each in answers]
    return Answer(documents if runs[1:] else documents[0], [line for each in answers for line in each.text])


def _answer(args: argparse.Namespace, done: Optimization, control: Control) -> Answer:
    result, output = from_here(done.result), Path(args.output) if args.output else None
    if args.requests and result.requests:
        result = replace(result, requests=args.requests)
    in_place, applied, notes = output is not None and output.resolve() == done.file, False, list(_next_steps(result))
    try:
        if output and not in_place and result.outcome != "waiting":
            notes += _write_output(output, done)
        if (args.apply or in_place) and result.files:
            applied = result.outcome == "optimized" or args.accept_unmeasured
            if applied:
                apply(done)
            notes = [f"Applied to {', '.join(map(os.path.relpath, changed_files(done)))}." if applied else UNMEASURED]
    except KernelOptError as error:
        raise KernelOptError(f"{error}; `kernelopt runs {result.run}` shows the result") from error
    if args.format == "json":
        for note in notes:
            control.progress(note)
    return Answer(encode(result) | {"applied": applied}, [*report.result(result), *notes])


def _write_output(output: Path, done: Optimization) -> list[str]:
    """The target's file, and beside it each other file that the edit changes. Returns a note on each of those."""
    others = {file: content for file, content in changed_files(done).items() if file != done.file}
    top = Path(os.path.commonpath([file.parent for file in others])) if others else Path()
    places = {file: output.with_name(".".join([output.stem, *file.relative_to(top).parts])) for file in others}
    write_all({output: done.content} | {places[file]: content for file, content in others.items()})
    return [
        f"The edit changes {os.path.relpath(file)}, whose new text is in {place}." for file, place in places.items()
    ]


def _next_steps(result: Result) -> Iterator[str]:
    if "replies" in result.waiting_for:
        yield f"Have the requests answered, then: kernelopt resume {result.run} --replies FILE"
        yield f"Or, where the model can be reached: kernelopt resume {result.run} --llm MODEL"
    elif "gpu" in result.waiting_for:
        yield "Copy the run's folder to the machine with that GPU, and there: kernelopt resume FOLDER"
