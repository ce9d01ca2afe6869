"""textDocument/hover: a kernel's profile, on its name."""

import re

from lsprotocol import types

from kernelopt_server import documents
from kernelopt_server.state import Server


def hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    document = documents.find_document(server, params.text_document.uri)
    if document is None:
        return None
    for region in documents.regions(server, document):
        span = server.name_span(server.read(document.path), region)
        if span.start <= params.position <= span.end:
            for entry in documents.current(server, document, region.name):
                if entry.description:
                    return types.Hover(_markup(server, entry.description), span)
    return None


def _markup(server: Server, text: str) -> types.MarkupContent:
    """The text names the user's arguments, so it stays in a fence that nothing in it can close."""
    document = server.client_capabilities.text_document
    if types.MarkupKind.Markdown not in ((document and document.hover and document.hover.content_format) or ()):
        return types.MarkupContent(types.MarkupKind.PlainText, text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{text}\n{fence}")
