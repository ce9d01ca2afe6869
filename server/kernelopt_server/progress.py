"""A search's progress in the editor, with its Cancel button."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator

from lsprotocol import types

from kernelopt.pool.control import Control
from kernelopt_server.state import Server


@contextlib.asynccontextmanager
async def reporting(server: Server, title: str) -> AsyncIterator[Control]:
    """A control that another thread may report to. Cancelling aborts it."""
    window = server.client_capabilities.window
    if not (window and window.work_done_progress):
        yield Control()
        return
    loop, progress, token = asyncio.get_running_loop(), server.work_done_progress, str(uuid.uuid4())

    def report(message: str) -> None:
        loop.call_soon_threadsafe(progress.report, token, types.WorkDoneProgressReport(message=message))

    control = Control(report)
    await progress.create_async(token)
    progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
    progress.tokens[token].add_done_callback(lambda _: control.abort.set())
    try:
        yield control
    finally:
        progress.end(token, types.WorkDoneProgressEnd())
