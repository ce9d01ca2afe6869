"""textDocument/hover: the profile of a kernel or a model on its name, and a model's steps on their lines."""

from lsprotocol import types

from kernelopt_server import documents, inlay_hints
from kernelopt_server.plain_text import fenced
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
                    return types.Hover(fenced(server.client_capabilities, entry.description), span)
    for span, _, steps in inlay_hints.timed_lines(server, document):
        if span.start <= params.position <= span.end:
            return types.Hover(fenced(server.client_capabilities, steps), span)
    return None
