"""Brings what the client shows up to date. A result is withdrawn while its code differs, and comes back with it."""

from lsprotocol import types

from kernelopt.source.encoding import split_lines
from kernelopt.source.merge import moved_lines
from kernelopt.store.notebook import Entry, Note
from kernelopt.targets.base import Region
from kernelopt_server import documents, exports, inlay_hints
from kernelopt_server.diagnostics import SOURCE, publish
from kernelopt_server.edits import sides
from kernelopt_server.state import Document, Server


def record(server: Server, document: Document, *entries: Entry) -> None:
    for entry in entries:
        document.notebook.add(entry)
    documents.store(server, document)
    documents.watch(server)
    refresh(server, document)


def refresh(server: Server, document: Document) -> None:
    """Half-typed code changes nothing, so that nothing flickers."""
    if documents.find_document(server, document.uri) is not document or not documents.is_parsed(server, document):
        return
    names = [region.name for region in document.regions]
    diagnostics = [
        _diagnostic(server, document, region, entry, note)
        for region in document.regions
        for entry in documents.current(server, document, region.name)
        if not exports.is_applied(server, document, entry)
        for note in entry.notes
    ]
    publish(server, document.uri, "results", diagnostics)

    offered = {name: found[1] for name in names if (found := documents.offer(server, document, name))}
    for name, texts in document.offered.items():
        if offered.get(name) != texts:
            server.notify("resultChanged", uri=document.uri, name=name, files=sides(server, offered.get(name, {})))
    labels = {name: label for name in names if (label := documents.label(server, document, name))}
    workspace = server.client_capabilities.workspace
    stale = (labels, offered.keys()) != (document.labels, document.offered.keys())
    if stale and workspace and workspace.code_lens and workspace.code_lens.refresh_support:
        server.workspace_code_lens_refresh(None)
    document.labels, document.offered = labels, offered
    inlay_hints.refresh(server, document)


def place(server: Server, document: Document, region: Region, entry: Entry, note: Note) -> types.Range:
    text = document.parsed
    line = moved_lines(entry.version.text, text).get(note.line - 1) if note.line else None
    if line is None:
        return server.name_span(text, region)
    code = split_lines(text)[line].rstrip()
    return server.span(text, (line, len(code) - len(code.lstrip())), (line, len(code)))


def _diagnostic(server: Server, document: Document, region: Region, entry: Entry, note: Note) -> types.Diagnostic:
    severity = types.DiagnosticSeverity[note.severity.capitalize()]
    span = place(server, document, region, entry, note)
    return types.Diagnostic(span, note.message, severity=severity, code=note.code, source=SOURCE)
