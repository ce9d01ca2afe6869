"""textDocument/codeAction and codeAction/resolve: start a search, and take its winner."""

import contextlib

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelopt.errors import KernelOptError
from kernelopt.source.encoding import changed_spans, decode_source, split_lines, with_line_ends_of
from kernelopt_server.optimize_command import COMMAND
from kernelopt_server.state import Finished, Server

KINDS = [types.CodeActionKind.RefactorRewrite, types.CodeActionKind.QuickFix]


def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, actions = params.text_document.uri, []
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    with contextlib.suppress(KernelOptError):  # text that does not parse, as it is being typed
        for region in server.regions(uri):
            if lines.start <= region.last_line and region.first_line < lines.stop:
                command = types.Command("Optimize kernel", COMMAND, arguments=[{"uri": uri, "name": region.name}])
                actions.append(types.CodeAction(f"Optimize kernel {region.name}", kind=KINDS[0], command=command))
                finished = server.current_result(uri)
                if finished and finished.region == region and finished.optimization.result.files:
                    actions.append(_winner(server, uri, finished))
    only = params.context.only
    return [
        action for action in actions if not only or any(f"{_kind(action)}.".startswith(f"{_name(k)}.") for k in only)
    ]


def resolve(server: Server, action: types.CodeAction) -> types.CodeAction:
    """VS Code applies an edit even to a later version of the document, so the edit is made only at the click."""
    if not isinstance(action.data, dict):
        return action
    uri = action.data["uri"]
    finished = server.current_result(uri)
    if finished is None or finished.optimization.result.run != action.data["run"]:
        message = "The code has changed since this result was verified. Optimize it again."
        raise JsonRpcException(message, code=types.LSPErrorCodes.RequestFailed)
    action.edit = _edit(server, uri, finished)
    return action


def _name(kind: types.CodeActionKind | str | None) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind or ""


def _kind(action: types.CodeAction) -> str:
    return _name(action.kind)


def _winner(server: Server, uri: str, finished: Finished) -> types.CodeAction:
    result = finished.optimization.result
    what = f"{result.speedup:.2f}x faster kernel" if result.speedup else "unmeasured suggestion"
    action = types.CodeAction(
        f"Apply {what}: {', '.join(result.changes)}", kind=KINDS[1], data={"uri": uri, "run": result.run}
    )
    document = server.client_capabilities.text_document
    support = document.code_action.resolve_support if document and document.code_action else None
    if not (support and "edit" in support.properties):
        action.edit = _edit(server, uri, finished)
    return action


def _edit(server: Server, uri: str, finished: Finished) -> types.WorkspaceEdit:
    """Only the lines that differ, with the document's own line ends."""
    old = split_lines(server.text(uri))
    new = with_line_ends_of(server.text(uri), decode_source(finished.optimization.content, "the result"))
    ends_open = not old[-1].endswith(("\n", "\r"))
    edits = [
        types.TextEdit(
            server.span(uri, (start, 0), (stop - 1, len(old[-1])) if stop == len(old) and ends_open else (stop, 0)),
            "".join(lines),
        )
        for start, stop, lines in changed_spans(old, split_lines(new))
    ]
    workspace = server.client_capabilities.workspace
    if not (workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes):
        return types.WorkspaceEdit(changes={uri: edits})
    version = types.OptionalVersionedTextDocumentIdentifier(uri, server.workspace.get_text_document(uri).version)
    return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(version, edits)])
