"""What `optimize` and `resume` do with a result: write it, apply it, and say what comes next."""

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kernelopt.cli import report
from kernelopt.cli.answer import COULD_NOT, Answer
from kernelopt.commands.applying import apply, apply_all, changed_files
from kernelopt.commands.optimize import Optimization
from kernelopt.commands.several import Failure
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.pool.control import Control
from kernelopt.search.result import Result
from kernelopt.settings import project_root
from kernelopt.system.editing import write, write_all
from kernelopt.system.spelling import relative_path

UNMEASURED = "Not applied: no GPU has timed this edit. To write it anyway, add --accept-unmeasured."


def require_writable(args: argparse.Namespace) -> None:
    """Before the search, whose time would be lost."""
    for path in map(Path, filter(None, [args.output, args.requests])):
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise KernelOptError(f"cannot write {path}: it is not a file in a folder that exists")


def from_here(result: Result) -> Result:
    """A run's commands and paths are for the project's root, which the current folder may not be."""
    root = relative_path(project_root(Path.cwd()))
    if root == ".":
        return result
    rejected = [replace(r, repeat=r.repeat and f"(cd {shlex.quote(root)} && {r.repeat})") for r in result.rejected]
    requests = result.requests and relative_path(Path(root, result.requests))
    return replace(result, rejected=tuple(rejected), requests=requests)


def answer(args: argparse.Namespace, done: Optimization, control: Control) -> Answer:
    _write_requests(args, [done])
    output, notes = Path(args.output) if args.output else None, []
    in_place = output is not None and output.resolve() == done.file
    wanted = (args.apply or in_place) and bool(done.result.files)
    try:
        if output and not in_place and done.result.outcome != "waiting":
            notes += _write_output(output, done)
        if applied := wanted and _may_apply(args, done):
            apply(done)
    except KernelOptError as error:
        raise KernelOptError(_with_the_run(str(error), done)) from error
    return _answer(args, done, applied, [*notes, *[_applied(done) if applied else UNMEASURED] * wanted], control)


def answer_all(args: argparse.Namespace, ends: Sequence[Optimization | Failure], control: Control) -> Answer:
    """The JSON is a list. What could not be done for one target is told in its place, and sets the exit status."""
    runs = [each for each in ends if isinstance(each, Optimization)]
    _write_requests(args, runs)
    wanted = [done for done in runs if args.apply and done.result.files]
    allowed = [done for done in wanted if _may_apply(args, done)]
    refusals = {done.result.run: why for done, why in zip(allowed, apply_all(allowed), strict=True)}

    def told(end: Optimization | Failure) -> Answer:
        if isinstance(end, Failure):
            return Answer(encode(end) | {"outcome": None}, [f"{end.target}: {end.error}"], COULD_NOT)
        if end.result.run not in refusals:
            return _answer(args, end, False, [UNMEASURED] * bool(args.apply and end.result.files), control)
        why = refusals[end.result.run]
        found = _answer(args, end, not why, [_with_the_run(why, end) if why else _applied(end)], control)
        return Answer(found.json | {"error": why}, found.text, COULD_NOT) if why else found

    answers = [told(end) for end in ends]
    if failed := sum(each.status != 0 for each in answers):
        control.progress(f"the job could not be done for {failed} of the {len(answers)} targets")
    text = [line for each in answers for line in (*each.text, "")][:-1]
    return Answer([each.json for each in answers], text, COULD_NOT if failed else 0)


def _answer(args: argparse.Namespace, done: Optimization, applied: bool, notes: list[str], control: Control) -> Answer:
    result = from_here(done.result)
    if args.requests and result.requests:
        result = replace(result, requests=args.requests)
    notes = [*_next_steps(result, shlex.quote(done.name)), *notes]
    if result.export and (applied or not args.output):
        module = Path(result.export).stem
        notes += [f"To write {result.export}: kernelopt resume {shlex.quote(done.name)} --apply"] * (not applied)
        use = f"from {module} import optimize; model = optimize(model.eval())"
        notes.append(f"Use it in place of torch.compile, and call it under torch.no_grad(): {use}")
    if args.format == "json":
        for note in notes:
            control.progress(note)
    return Answer(encode(result) | {"applied": applied}, [*report.result(result), *notes])


def _write_requests(args: argparse.Namespace, runs: Sequence[Optimization]) -> None:
    if args.requests:
        write(Path(args.requests), "".join(line for run in runs for line in run.requests).encode())


def _may_apply(args: argparse.Namespace, done: Optimization) -> bool:
    return done.result.outcome == "optimized" or bool(args.accept_unmeasured)


def _applied(done: Optimization) -> str:
    return f"Applied to {', '.join(map(relative_path, changed_files(done)))}."


def _with_the_run(error: str, done: Optimization) -> str:
    return f"{error}; `kernelopt runs {shlex.quote(done.name)}` shows the result"


def _write_output(output: Path, done: Optimization) -> list[str]:
    """The target's file, and beside it each other file that the edit changes. Returns a note on each of those."""
    if done.target.subject.model and not done.result.files:
        return [f"{output} is not written: plain torch.compile stays the best."]
    others = {file: content for file, content in changed_files(done).items() if file != done.file}
    top = Path(os.path.commonpath([file.parent for file in others])) if others else Path()
    places = {file: output.with_name(".".join([output.stem, *file.relative_to(top).parts])) for file in others}
    write_all({output: done.content} | {places[file]: content for file, content in others.items()})
    return [f"The edit changes {relative_path(file)}, whose new text is in {place}." for file, place in places.items()]


def _next_steps(result: Result, run: str) -> Iterator[str]:
    if "replies" in result.waiting_for:
        yield f"Have the requests answered, then: kernelopt resume {run} --replies FILE"
        yield f"Or, where the LLM can be reached: kernelopt resume {run} --llm MODEL"
    elif "gpu" in result.waiting_for:
        yield "Copy the run's folder to the machine with that GPU, and there: kernelopt resume FOLDER"
        yield f"Or, if it can be reached from here: kernelopt resume {run} --worker 'ssh HOST python'"
