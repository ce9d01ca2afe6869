"""`kernelopt record`: its flags, and what it prints."""

import argparse
import collections
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from kernelopt.cli.answer import Answer
from kernelopt.commands import record as commands
from kernelopt.errors import KernelOptError
from kernelopt.jobs.recording import RecordedCall
from kernelopt.pool.control import Control
from kernelopt.recordings.command import Command
from kernelopt.recordings.shelf import Recording, file_of
from kernelopt.recordings.sizes import parse_sizes
from kernelopt.settings import project_root
from kernelopt.story.visible import visible
from kernelopt.targets.change import shown

SHOWN_CALLS = 4
NOTHING = (
    "no Triton or Helion kernel was launched from Python. Not seen: launches from code that torch.compile generates, "
    "and processes that ignore PYTHONPATH. Without a GPU, a launch needs TRITON_INTERPRET=1 and tensors on the CPU"
)


def record(args: argparse.Namespace, control: Control) -> Answer:
    project, more = project_root(Path.cwd()), [parse_sizes(text) for text in args.add_sizes]
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    limit_mb = commands.SIZE_LIMIT_MB if args.size_limit is None else args.size_limit
    if not 0 < limit_mb < math.inf:
        raise KernelOptError(f"the size limit must be a positive number of MB, not {limit_mb:g}")
    if args.words and not words:
        raise KernelOptError("record takes a command after --, as in `kernelopt record -- pytest tests`")
    if args.clear:
        commands.forget(project)
    if not words:
        if more:
            commands.add_sizes(project, more)
        found = commands.recorded(project)
        lines = list(_lines(found, project)) or ["nothing is recorded; try `kernelopt record -- pytest tests`"]
        return Answer(_document(commands.Outcome(None, found)), lines)
    # Standard output is the command's, unless it is promised to one JSON document.
    command = Command(words, Path.cwd(), sys.stderr.fileno() if args.format == "json" else None)
    outcome = commands.record(command, project, control, limit_mb, more)
    lines = [*_lines(outcome.recording, project), *(f"warning: {each}" for each in outcome.warnings)]
    heading = "recorded" if outcome.recording.calls else "nothing was recorded" + f": {NOTHING}" * (not lines)
    print(visible("\n".join([f"kernelopt: {heading}", *lines])), file=sys.stderr)
    return Answer(_document(outcome), (), outcome.status or 0)


def _by_kernel(recording: Recording) -> dict[tuple[str, str], list[RecordedCall]]:
    found = collections.defaultdict(list)
    for call in sorted(recording.calls, key=lambda call: -call.count * call.elements):
        for kernel in dict.fromkeys((use.file, use.name) for use in call.kernels):
            found[kernel].append(call)
    return dict(sorted(found.items()))


def _lines(recording: Recording, project: Path) -> Iterator[str]:
    kernels = _by_kernel(recording)
    for (file, name), calls in kernels.items():
        yield f"{shown(file_of(project, file))}::{name}"
        yield from (f"  {call.count} x {call}" + " (added)" * bool(call.resized) for call in calls[:SHOWN_CALLS])
        yield from [f"  and {len(calls) - SHOWN_CALLS} more"] * (len(calls) > SHOWN_CALLS)
    for each in recording.missed:
        some = "some launches were " if (each.file, each.name) in kernels else ""
        yield f"{shown(file_of(project, each.file))}::{each.name}\n  {some}not recorded: {each.reason}"


def _document(outcome: commands.Outcome) -> dict[str, object]:
    def described(call: RecordedCall) -> dict[str, object]:
        facts = {"count": call.count, "backward": call.backward, "autocast": call.autocast, "added": bool(call.resized)}
        return {"function": call.function, "path": call.files[0], "shapes": call.shapes, **facts}

    kernels = _by_kernel(outcome.recording).items()
    return {
        "status": outcome.status,
        "kernels": [{"path": file, "name": name, "calls": [*map(described, each)]} for (file, name), each in kernels],
        "missed": [{"path": each.file, "name": each.name, "reason": each.reason} for each in outcome.recording.missed],
        "warnings": outcome.warnings,
    }
