"""New texts as edits and as diffs."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lsprotocol import types

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.source.encoding import changed_spans, split_lines, with_line_ends_of
from kernelopt.store.notebook import GateRow, save_beside
from kernelopt.targets.version import relative
from kernelopt_server.entries import gate_line
from kernelopt_server.state import Server


@dataclass(frozen=True)
class Diff:
    kind: Literal["result", "previous"]  # whether `text` is to come or has been
    name: str
    title: str
    text: str
    summary: tuple[str, ...]
    gates: tuple[GateRow, ...] = ()


def workspace_edit(server: Server, texts: Mapping[Path, str]) -> types.WorkspaceEdit:
    changes = {server.opened.get(path, path.as_uri()): _text_edits(server, path, text) for path, text in texts.items()}
    return versioned_edit(server, changes)


def versioned_edit(server: Server, changes: Mapping[str, list[types.TextEdit]]) -> types.WorkspaceEdit:
    workspace = server.client_capabilities.workspace
    if not (workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes):
        return types.WorkspaceEdit(changes=changes)
    versions = {uri: server.workspace.get_text_document(uri).version for uri in changes}
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, versions[uri]), edits)
            for uri, edits in changes.items()
        ]
    )


def _text_edits(server: Server, path: Path, text: str) -> list[types.TextEdit]:
    """Only the lines that differ, with the document's own line ends."""
    present = server.text(server.opened[path]) if path in server.opened else server.read(path)
    old, new = split_lines(present), split_lines(with_line_ends_of(present, text))

    def position(line: int) -> tuple[int, int]:
        ends_open = line == len(old) > 0 and not old[-1].endswith(("\n", "\r"))
        return (line - 1, len(old[-1])) if ends_open else (line, 0)

    spans = changed_spans(old, new)
    return [types.TextEdit(server.span(present, position(a), position(b)), "".join(lines)) for a, b, lines in spans]


async def apply_texts(server: Server, label: str, texts: Mapping[Path, str]) -> dict[str, bool]:
    """One edit, and so one step to undo."""
    answer = await server.workspace_apply_edit_async(
        types.ApplyWorkspaceEditParams(workspace_edit(server, texts), label)
    )
    if not answer.applied:
        raise KernelOptError(f"the editor did not apply the edit: {answer.failure_reason or 'it gave no reason'}")
    return {"applied": True}


async def show_diff(server: Server, root: Path, file: Path, diff: Diff) -> None:
    """An editor with no diff view of ours gets a patch to read."""
    if server.options.get("diff_view"):
        server.notify("showDiff", uri=server.opened.get(file, file.as_uri()), **encode(diff))
        return
    name, sides = relative(root, file), [split_lines(server.read(file)), split_lines(diff.text)]
    old, new = sides if diff.kind == "result" else reversed(sides)
    gates = (gate_line(number, gate) for number, gate in enumerate(diff.gates, 1))
    heading = [f"# {line}\n" for each in (diff.title, *gates, *diff.summary) for line in each.splitlines()]
    patch = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    path = save_beside(root, name, ".diff", "".join([*heading, *patch]))
    window = server.client_capabilities.window
    if window and window.show_document and window.show_document.support:
        await server.window_show_document_async(types.ShowDocumentParams(path.as_uri(), take_focus=True))
    else:
        server.tell(f"the diff is in {path}")
