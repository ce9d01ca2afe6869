"""Records a kernel's workload from a test or a script that the user picks."""

import asyncio
import functools
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from lsprotocol import types

from kernelopt.commands import record as commands
from kernelopt.commands.suggesting import likely_commands
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.control import Control
from kernelopt.pool.environment import without_model_keys
from kernelopt.recordings.command import Command
from kernelopt.recordings.shelf import stored_path
from kernelopt.settings import Settings
from kernelopt.system.spelling import split_command
from kernelopt.targets.links import place_of
from kernelopt.targets.recorded import why_missed
from kernelopt_server import documents
from kernelopt_server.jobs import run_job
from kernelopt_server.plain_text import plain
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server

TAIL_BYTES = 4000
ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)


async def record_workload(server: Server, document: Document, kernel: str, line: str | None = None) -> dict[str, Any]:
    if server.options.get("trusted") is False:
        raise KernelOptError("recording runs the project's code, and this workspace is not trusted")
    line = line or await _ask(server, document, kernel)
    work = functools.partial(_record, line, server.settings(document.root))
    outcome, output = await run_job(server, document.uri, f"Recording {kernel}", work)
    server.log(f"`{line}` ended with status {outcome.status}, after:\n{output}")
    for warning in outcome.warnings:
        server.tell(warning, types.MessageType.Warning)

    ours = stored_path(document.root, place_of(document.path, document.root)), kernel
    calls = [call for call in outcome.recording.calls if any((use.file, use.name) == ours for use in call.kernels)]
    last = output.strip().rpartition("\n")[2]
    failure = f"; it exited with status {outcome.status}" + f": {last}" * bool(last) if outcome.status else ""
    if not calls:
        missed = why_missed(document.path, document.root, kernel)
        raise KernelOptError(missed or f"`{line}` did not launch {kernel}{failure}")
    document.notebook.remove(None, "failure")
    documents.adopt_saved(server, document)  # the callers' files are now part of its version
    record(server, document)
    largest = max(calls, key=lambda call: call.elements)
    server.tell(f"{kernel} now has a workload from `{line}`, whose largest call is {largest}{failure}")
    return {"status": outcome.status, "calls": len(calls)}


async def _ask(server: Server, document: Document, kernel: str) -> str:
    """Standard LSP can only offer a choice."""
    likely = await asyncio.to_thread(likely_commands, document.path, document.parsed, document.root)
    if server.options.get("diff_view"):
        question = {"name": kernel, "suggestions": likely}
        answer = await server.protocol.send_request_async("kernelopt/askCommand", question)
    elif likely:
        titles = {plain(each): each for each in likely}
        chosen = await server.window_show_message_request_async(
            types.ShowMessageRequestParams(
                types.MessageType.Info,
                f"KernelOPT: which command launches {kernel}?",
                [types.MessageActionItem(title) for title in titles],
            )
        )
        answer = chosen and titles.get(chosen.title)
    else:
        raise KernelOptError(f"no test or script names {document.path.name}; run `kernelopt record -- COMMAND` instead")
    if not (answer and isinstance(answer, str)):
        raise Aborted
    return answer


def _record(line: str, settings: Settings, control: Control) -> tuple[commands.Outcome, str]:
    """With the end of the command's output."""
    words, environment = _parse(line, settings.python)
    with tempfile.TemporaryFile() as output:
        command = Command(words, settings.root, output, detached=True, environment=environment)
        outcome = commands.record(command, settings.root, control)
        output.seek(max(output.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        return outcome, output.read().decode(errors="replace")


def _parse(line: str, python: str) -> tuple[list[str], dict[str, str]]:
    """No shell reads it. It gets the kernels' interpreter, and not the model's key."""
    try:
        words = split_command(line)
    except ValueError as error:
        raise KernelOptError(f"cannot read the command `{line}`: {str(error).lower()}") from error
    environment = without_model_keys()
    if Path(python).is_absolute():
        environment["PATH"] = os.pathsep.join([str(Path(python).parent), environment.get("PATH", os.defpath)])
    while words and (assignment := ASSIGNMENT.fullmatch(words[0])):
        environment[assignment[1]], words = assignment[2], words[1:]
    if not words:
        raise KernelOptError("give a command to record, as in `python -m pytest tests`")
    return [python if words[0] in ("python", "python3") else words[0], *words[1:]], environment
