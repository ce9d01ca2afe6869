"""A real LSP client, pytest-lsp's, on a real server process. The tests of the server use it too."""

import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, cast

from lsprotocol import types
from pytest_lsp import LanguageClient, make_test_lsp_client


class Editor:
    """One open document."""

    def __init__(self, client: LanguageClient, path: Path, text: str) -> None:
        self.client, self.uri, self.text, self.version = client, path.as_uri(), text, 1
        item = types.TextDocumentItem(self.uri, "python", self.version, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    @property
    def diagnostics(self) -> list[types.Diagnostic]:
        return list(self.client.diagnostics.get(self.uri, []))

    def enter(self, text: str) -> None:
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def actions_at(self, snippet: str) -> list[types.CodeAction]:
        place = types.Position(self.text[: self.text.index(snippet)].count("\n"), 0)
        document, context = types.TextDocumentIdentifier(self.uri), types.CodeActionContext([])
        params = types.CodeActionParams(document, types.Range(place, place), context)
        return cast(list[types.CodeAction], list(await self.client.text_document_code_action_async(params) or []))

    async def execute(self, action: types.CodeAction) -> Any:
        assert action.command is not None
        params = types.ExecuteCommandParams(action.command.command, action.command.arguments)
        return await self.client.workspace_execute_command_async(params)

    async def apply(self, action: types.CodeAction) -> list[types.TextEdit]:
        action = action if action.edit else await self.client.code_action_resolve_async(action)
        assert action.edit is not None and action.edit.document_changes is not None
        (change,) = cast(list[types.TextDocumentEdit], action.edit.document_changes)
        assert (change.text_document.uri, change.text_document.version) == (self.uri, self.version)
        lines, text, edits = self.text.splitlines(keepends=True), self.text, cast(list[types.TextEdit], change.edits)
        for edit in reversed(edits):
            start, end = (len("".join(lines[: at.line])) + at.character for at in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        self.enter(text)
        return edits


def _capabilities(resolves: bool) -> types.ClientCapabilities:
    support = types.ClientCodeActionResolveOptions(["edit"]) if resolves else None
    return types.ClientCapabilities(
        text_document=types.TextDocumentClientCapabilities(
            code_action=types.CodeActionClientCapabilities(data_support=True, resolve_support=support),
            publish_diagnostics=types.PublishDiagnosticsClientCapabilities(),
        ),
        workspace=types.WorkspaceClientCapabilities(
            workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True)
        ),
        window=types.WindowClientCapabilities(work_done_progress=True),
    )


@contextlib.asynccontextmanager
async def editing(path: Path, text: str, options: object = None, resolves: bool = True) -> AsyncIterator[Editor]:
    """The file's folder is the workspace."""
    client = make_test_lsp_client()
    # lsprotocol takes any action that has a command for a bare Command.
    converter = client.protocol._converter
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda action, _: converter.structure(action, types.CodeAction)
    )
    await client.start_io(sys.executable, "-m", "kernelopt", "serve")
    try:
        await client.initialize_session(
            types.InitializeParams(
                _capabilities(resolves), root_uri=path.parent.as_uri(), initialization_options=options
            )
        )
        yield Editor(client, path, text)
    finally:
        await client.shutdown_session()
        await client.stop()  # type: ignore[no-untyped-call]
