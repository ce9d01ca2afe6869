"""A real LSP client, pytest-lsp's, on a real server process. The tests of the server use it too."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, cast

from lsprotocol import types
from pygls.workspace import TextDocument
from pytest_lsp import LanguageClient, make_test_lsp_client


class Editor:
    """One open document."""

    def __init__(self, client: LanguageClient, path: Path, text: str, heard: list[tuple[str, Any]]) -> None:
        self.client, self.path, self.uri, self.text, self.version = client, path, path.as_uri(), text, 1
        self.heard = heard  # the server's own notifications, and its requests to refresh
        item = types.TextDocumentItem(self.uri, "python", self.version, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self._id = types.TextDocumentIdentifier(self.uri)

    @property
    def diagnostics(self) -> list[types.Diagnostic]:
        return list(self.client.diagnostics.get(self.uri, []))

    def of_kind(self, method: str) -> list[Any]:
        return [params for name, params in self.heard if name == method]

    async def until(self, condition: Callable[[], object], seconds: float = 90) -> None:
        async with asyncio.timeout(seconds):
            while not condition():
                await asyncio.sleep(0.02)

    async def idle(self) -> None:
        """Returns when the server has taken in all that was sent, and has no job."""
        await self.lenses()
        await self.lenses()  # by now a save has started its check
        await self.until(lambda: not any(status.job for status in self.of_kind("status")[-1:]))

    def enter(self, text: str) -> None:
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def save(self, text: str) -> None:
        self.enter(text)
        self.path.write_bytes(text.encode())
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self._id))

    def place(self, snippet: str) -> types.Position:
        before = self.text[: self.text.index(snippet)]
        return types.Position(before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2)

    async def lenses(self) -> list[types.CodeLens]:
        return list(await self.client.text_document_code_lens_async(types.CodeLensParams(self._id)) or [])

    async def hover(self, snippet: str) -> types.Hover | None:
        return await self.client.text_document_hover_async(types.HoverParams(self._id, self.place(snippet)))

    async def actions_at(self, snippet: str) -> list[types.CodeAction]:
        place = self.place(snippet)
        params = types.CodeActionParams(self._id, types.Range(place, place), types.CodeActionContext([]))
        return cast(list[types.CodeAction], list(await self.client.text_document_code_action_async(params) or []))

    async def action(self, title: str, snippet: str) -> types.CodeAction:
        (found,) = [action for action in await self.actions_at(snippet) if action.title.startswith(title)]
        return found

    async def execute(self, action: types.CodeAction | types.CodeLens) -> Any:
        assert action.command is not None
        params = types.ExecuteCommandParams(action.command.command, action.command.arguments)
        return await self.client.workspace_execute_command_async(params)

    async def command(self, verb: str, **given: object) -> Any:
        params = types.ExecuteCommandParams(f"kernelopt.{verb}", [{"uri": self.uri, **given}])
        return await self.client.workspace_execute_command_async(params)

    async def apply(self, action: types.CodeAction) -> list[types.TextEdit]:
        action = action if action.edit else await self.client.code_action_resolve_async(action)
        assert action.edit is not None
        return self.take(action.edit)

    def take(self, edit: types.WorkspaceEdit) -> list[types.TextEdit]:
        """Another file than this one is edited on disk."""
        changes = cast(list[types.TextDocumentEdit], edit.document_changes)
        return [each for change in changes for each in self._take(change)]

    def _take(self, change: types.TextDocumentEdit) -> list[types.TextEdit]:
        uri, edits = change.text_document.uri, cast(list[types.TextEdit], change.edits)
        assert change.text_document.version == (self.version if uri == self.uri else None)
        document = TextDocument(uri, self.text if uri == self.uri else None)
        for each in reversed(edits):
            document.apply_change(types.TextDocumentContentChangePartial(each.range, each.new_text))
        if uri == self.uri:
            self.enter(document.source)
        else:
            Path(document.path).write_text(document.source, "utf-8")
        return edits


def _capabilities(resolves: bool) -> types.ClientCapabilities:
    support = types.ClientCodeActionResolveOptions(["edit"]) if resolves else None
    return types.ClientCapabilities(
        text_document=types.TextDocumentClientCapabilities(
            code_action=types.CodeActionClientCapabilities(data_support=True, resolve_support=support),
            publish_diagnostics=types.PublishDiagnosticsClientCapabilities(),
            hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown]),
        ),
        workspace=types.WorkspaceClientCapabilities(
            apply_edit=True,
            workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True),
            code_lens=types.CodeLensWorkspaceClientCapabilities(refresh_support=True),
        ),
        window=types.WindowClientCapabilities(
            work_done_progress=True, show_document=types.ShowDocumentClientCapabilities(support=True)
        ),
    )


@contextlib.asynccontextmanager
async def editing(path: Path, text: str, options: object = None, resolves: bool = True) -> AsyncIterator[Editor]:
    """The file's folder is the workspace."""
    client, heard = make_test_lsp_client(), list[tuple[str, Any]]()
    # lsprotocol takes any action that has a command for a bare Command.
    converter = client.protocol._converter
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda action, _: converter.structure(action, types.CodeAction)
    )

    def listen(method: str) -> None:
        client.feature(method)(lambda params: heard.append((method.rpartition("/")[2], params)))

    for method in ("kernelopt/status", "kernelopt/showDiff", "kernelopt/resultChanged", "workspace/codeLens/refresh"):
        listen(method)
    await client.start_io(sys.executable, "-m", "kernelopt", "serve")
    try:
        await client.initialize_session(
            types.InitializeParams(
                _capabilities(resolves), root_uri=path.parent.as_uri(), initialization_options=options
            )
        )
        editor = Editor(client, path, text, heard)
        client.feature(types.WORKSPACE_APPLY_EDIT)(
            lambda params: types.ApplyWorkspaceEditResult(applied=bool(editor.take(params.edit)))
        )
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()  # type: ignore[no-untyped-call]
