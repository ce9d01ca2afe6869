"""New texts as edits and as diffs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lsprotocol import types

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.source.encoding import changed_spans, split_lines, text_diff, with_line_ends_of
from kernelopt.store.notebook import GateRow, save_beside
from kernelopt.targets.version import relative
from kernelopt_server.entries import gate_line
from kernelopt_server.state import Document, Server, Texts


@dataclass(frozen=True)
class Diff:
    kind: Literal["result", "previous"]  # whether `texts` are to come or have been
    name: str
    title: str
    texts: Texts
    summary: tuple[str, ...]
    gates: tuple[GateRow, ...] = ()


def workspace_edit(server: Server, texts: Mapping[Path, str]) -> types.WorkspaceEdit:
    changes = {server.uri_of(path): _text_edits(server, path, text) for path, text in texts.items()}
    edit = versioned_edit(server, changes)
    if new := [path for path in texts if is_missing(server, path)]:
        if not can_create(server):
            raise KernelOptError(f"this editor cannot create files; create an empty {new[0].name} first")
        # With no options it fails if the file has appeared meanwhile, and the editor then stops.
        edit.document_changes = [*(types.CreateFile(path.as_uri()) for path in new), *(edit.document_changes or ())]
    return edit


def is_missing(server: Server, path: Path) -> bool:
    return path not in server.opened and not path.exists()


def can_create(server: Server) -> bool:
    workspace = server.client_capabilities.workspace
    edits = workspace.workspace_edit if workspace else None
    return bool(edits and edits.document_changes and "create" in (edits.resource_operations or ()))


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


def sides(server: Server, texts: Texts) -> list[dict[str, str | bool]]:
    return [{"uri": server.uri_of(path), "text": text, "new": is_missing(server, path)} for path, text in texts.items()]


def _patch(server: Server, root: Path, diff: Diff) -> Iterator[str]:
    gates = (gate_line(number, gate) for number, gate in enumerate(diff.gates, 1))
    yield from (f"# {line}\n" for each in (diff.title, *gates, *diff.summary) for line in each.splitlines())
    for file, text in diff.texts.items():
        old, new = (server.read(file), text) if diff.kind == "result" else (text, server.read(file))
        yield text_diff(relative(root, file), old, new)


async def show_diff(server: Server, document: Document, diff: Diff) -> None:
    """An editor with no diff view of ours gets a patch to read."""
    if server.options.get("diff_view"):
        about = {"kind": diff.kind, "name": diff.name, "title": diff.title, "summary": diff.summary}
        server.notify("showDiff", uri=document.uri, files=sides(server, diff.texts), gates=encode(diff.gates), **about)
        return
    root = document.root
    path = save_beside(root, relative(root, document.path), ".diff", "".join(_patch(server, root, diff)))
    if not await show_file(server, path):
        server.tell(f"the diff is in {path}")


async def show_file(server: Server, path: Path) -> bool:
    """False if the editor has no way to, or could not."""
    window = server.client_capabilities.window
    if not (window and window.show_document and window.show_document.support):
        return False
    shown = await server.window_show_document_async(types.ShowDocumentParams(server.uri_of(path), take_focus=True))
    return bool(shown.success)
