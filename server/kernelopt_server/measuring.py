"""The commands that run a kernel or a model: optimize, profile, and verify against the last commit."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types

from kernelopt.commands.optimize import optimize
from kernelopt.commands.profile import profile
from kernelopt.commands.verify import verify_against
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.llm.records import Unreachable
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.system.files import CannotWrite
from kernelopt.targets.base import Request
from kernelopt.targets.version import Version, take_version
from kernelopt_server import documents, entries, exports, winners
from kernelopt_server.jobs import note_gpu, run_job
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server

T = TypeVar("T")
WARNING = "warning: "  # how such a line of progress starts


async def optimize_kernel(server: Server, document: Document, kernel: str) -> Any:
    warnings: list[str] = []

    def listen(line: str) -> None:
        if line.startswith(WARNING) and (warning := line.removeprefix(WARNING)) not in warnings:
            warnings.append(warning)
            server.tell(warning, types.MessageType.Warning)

    unsaved = server.unsaved()
    version, done = await _run(server, document, kernel, "Optimizing", optimize, listen)
    if export := exports.of_search(document.root, done, unsaved):
        version = version.without(export.path)  # which the model's file may import, to use it
    result, entry = done.result, entries.of_search(kernel, version, document.root, done, warnings, export)
    note_gpu(server, result.machine)
    profiled = entries.of_profile(kernel, version, done.profile)
    record(server, document, *([] if document.notebook.has_better(profiled) else [profiled]), entry)
    if not documents.holds(server, document, entry):
        server.tell(f"the code changed during the search; `kernelopt runs {result.run}` shows what was found")
    elif server.options.get("diff_view") and documents.offer(server, document, kernel):
        await winners.review(server, document, kernel)
    elif export and entry.winner:
        server.tell(f"{result.target}: {entries.headline(result)}; {exports.advice(server, document, entry.winner)}")
    else:
        server.tell(f"{result.target}: {entries.headline(result)}")
    return encode(result)


async def profile_kernel(server: Server, document: Document, kernel: str) -> Any:
    version, found = await _run(server, document, kernel, "Profiling", profile)
    note_gpu(server, found.machine)
    record(server, document, entries.of_profile(kernel, version, found))
    server.tell(entries.profile_message(kernel, found))
    return encode(found)


async def verify_kernel(server: Server, document: Document, kernel: str) -> Any:
    version, found = await _run(server, document, kernel, "Verifying", functools.partial(verify_against, "HEAD"))
    entry = entries.of_verification(kernel, version, found, lambda path: Path(path).resolve() == document.path)
    record(server, document, entry)
    server.tell(f"{kernel}: {entry.label}")
    return {"verdict": "accept" if found.verdict.correct else "reject", "gates": encode(found.verdict.gates)}


async def _run(
    server: Server,
    document: Document,
    kernel: str,
    verb: str,
    command: Callable[[Request, Settings, Control], T],
    listen: Callable[[str], None] = lambda _: None,
) -> tuple[Version, T]:
    """On the text in the editor, saved or not."""
    if server.options.get("trusted") is False:
        raise KernelOptError(f"{verb.lower()} runs the file's code, and this workspace is not trusted")
    request, settings = server.request(document, kernel), server.settings(document.root)
    version = await asyncio.to_thread(take_version, request, document.root)
    work = functools.partial(command, request, settings)
    try:
        found = await run_job(server, document.uri, f"{verb} {kernel}", work, listen)
    except KernelOptError as error:
        if not isinstance(error, Aborted | Unreachable | CannotWrite):  # which say nothing about the code
            record(server, document, entries.of_failure(kernel, version, str(error)))
        raise
    return version, found
