"""Puts the features together, and serves them on standard input and output."""

from collections.abc import Callable
from typing import Any

from lsprotocol import types

from kernelopt_server import code_actions, lifecycle, optimize_command
from kernelopt_server.state import Server


def serve(python: str | None) -> None:
    server = Server(python)

    def on(method: str, handler: Callable[[Server, Any], Any], options: object = None) -> None:
        server.feature(method, options)(lambda params: handler(server, params))

    on(types.INITIALIZE, lifecycle.initialize)
    on(types.SHUTDOWN, lifecycle.stop_searches)
    on(types.TEXT_DOCUMENT_DID_CHANGE, lifecycle.did_change)
    on(types.TEXT_DOCUMENT_DID_CLOSE, lifecycle.did_close)
    on(
        types.TEXT_DOCUMENT_CODE_ACTION,
        code_actions.code_actions,
        types.CodeActionOptions(code_action_kinds=code_actions.KINDS),
    )
    on(types.CODE_ACTION_RESOLVE, code_actions.resolve)

    @server.command(optimize_command.COMMAND)
    async def optimize(*arguments: Any) -> dict[str, Any]:
        return await optimize_command.execute(server, *arguments)

    try:
        server.start_io()
    finally:
        lifecycle.stop_searches(server)
