"""Puts the features together, and serves them on standard input and output."""

from collections.abc import Callable
from typing import Any

from lsprotocol import types

from kernelopt_server import code_actions, code_lens, commands, hover, inlay_hints, lifecycle, saving
from kernelopt_server.state import Server


def serve(python: str | None) -> None:
    server = Server(python)

    def on(method: str, handler: Callable[[Server, Any], Any], options: object = None) -> None:
        server.feature(method, options)(lambda params: handler(server, params))

    def offer(name: str) -> None:
        @server.command(f"kernelopt.{name}")
        async def execute(*arguments: Any) -> Any:
            return await commands.execute(server, name, *arguments)

    on(types.INITIALIZE, lifecycle.initialize)
    on(types.SHUTDOWN, lifecycle.shut_down)
    on(types.TEXT_DOCUMENT_DID_OPEN, lifecycle.did_open)
    on(types.TEXT_DOCUMENT_DID_CHANGE, lifecycle.did_change)
    on(types.TEXT_DOCUMENT_DID_CLOSE, lifecycle.did_close)
    on(types.TEXT_DOCUMENT_CODE_LENS, code_lens.code_lenses)
    on(types.TEXT_DOCUMENT_HOVER, hover.hover)
    on(types.TEXT_DOCUMENT_INLAY_HINT, inlay_hints.inlay_hints)
    on(
        types.TEXT_DOCUMENT_CODE_ACTION,
        code_actions.code_actions,
        types.CodeActionOptions(code_actions.KINDS, resolve_provider=True),
    )
    on(types.CODE_ACTION_RESOLVE, code_actions.resolve)
    for name in (*commands.ON_A_KERNEL, *commands.GENERAL):
        offer(name)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    async def did_save(params: types.DidSaveTextDocumentParams) -> None:
        await saving.did_save(server, params)

    try:
        server.start_io()
    finally:
        lifecycle.shut_down(server)
