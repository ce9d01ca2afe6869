"""Work that runs in a thread, with progress and a Cancel button in the editor."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelopt.errors import Aborted
from kernelopt.jobs.records import Machine
from kernelopt.pool.control import Control
from kernelopt_server.plain_text import plain
from kernelopt_server.state import Server

T = TypeVar("T")


async def run_job(
    server: Server, uri: str, title: str, work: Callable[[Control], T], listen: Callable[[str], None] = lambda _: None
) -> T:
    """Takes the place of the same job on that document, if one is under way. `listen` gets its progress too."""
    key, loop = (uri, title), asyncio.get_running_loop()
    reports: list[Callable[[str], None]] = []

    def from_thread(message: str) -> None:
        loop.call_soon_threadsafe(lambda: [report(message) for report in reports])

    control = Control(from_thread)
    if earlier := server.running.get(key):
        earlier.abort.set()
    server.running[key] = control
    report_status(server)
    try:
        async with _progress(server, title, control) as report:
            reports += [report, listen, lambda message: server.log(f"{title}: {message}")]
            try:
                found = await asyncio.to_thread(work, control)
            finally:
                reports.clear()
            if control.abort.is_set():
                raise Aborted
        return found
    finally:
        control.abort.set()  # the thread does not see the request being cancelled
        if server.running.get(key) is control:
            del server.running[key]
        report_status(server)


def stop_jobs(server: Server, uri: str | None = None, title: str = "") -> None:
    for control in (*_jobs(server, uri, title), *(server.asking if uri is None else ())):
        control.abort.set()


def is_running(server: Server, uri: str, title: str = "") -> bool:
    return any(not control.abort.is_set() for control in _jobs(server, uri, title))


def _jobs(server: Server, uri: str | None, title: str) -> list[Control]:
    """Those of a document, or all, whose title starts so."""
    return [each for (owner, name), each in server.running.items() if uri in (None, owner) and name.startswith(title)]


def note_gpu(server: Server, machine: Machine) -> None:
    server.gpu = machine.gpu or ""
    report_status(server)


def report_status(server: Server) -> None:
    server.notify("status", gpu=server.gpu, job=", ".join(title for _, title in server.running) or None)


async def _progress_token(server: Server) -> str | None:
    """None if the editor shows no progress, or declines to now."""
    window, token = server.client_capabilities.window, str(uuid.uuid4())
    if window and window.work_done_progress:
        with contextlib.suppress(JsonRpcException):
            await server.work_done_progress.create_async(token)
            return token
    return None


@contextlib.asynccontextmanager
async def _progress(server: Server, title: str, control: Control) -> AsyncIterator[Callable[[str], None]]:
    progress, token = server.work_done_progress, await _progress_token(server)
    if token is None:
        yield lambda _: None
        return
    progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
    progress.tokens[token].add_done_callback(lambda _: control.abort.set())
    try:
        yield lambda message: progress.report(token, types.WorkDoneProgressReport(message=plain(message)))
    finally:
        progress.end(token, types.WorkDoneProgressEnd())
