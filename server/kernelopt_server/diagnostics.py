"""textDocument/publishDiagnostics. A document has one list, which the rules and the results share."""

from typing import Literal

from lsprotocol import types

from kernelopt_server.state import Server

SOURCE = "kernelopt"


def publish(server: Server, uri: str, part: Literal["rules", "results"], diagnostics: list[types.Diagnostic]) -> None:
    """Replaces one part. It is sent even if it is the same, since an editor moves diagnostics as the user types."""
    parts = server.shown.pop(uri, {})
    if diagnostics or parts.get(part):
        parts[part] = diagnostics
        whole = [*parts.get("results", ()), *parts.get("rules", ())]
        server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, whole))
    if any(parts.values()):
        server.shown[uri] = parts
