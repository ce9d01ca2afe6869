"""textDocument/codeLens: the commands above each kernel or model, and its last result."""

from lsprotocol import types

from kernelopt_server import documents
from kernelopt_server.commands import MEASURING, MEASURING_A_MODEL, command
from kernelopt_server.state import Server


def code_lenses(server: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    document, lenses = documents.find_document(server, params.text_document.uri), []
    if document is None:
        return []
    parsed = documents.is_parsed(server, document)
    for region in documents.regions(server, document):
        name, titles = region.name, list((MEASURING_A_MODEL if document.has_models else MEASURING).items())
        if label := documents.label(server, document, name) if parsed else document.labels.get(name):
            titles.append(("profile", label))
        if found := documents.offer(server, document, name):
            winner, _ = found
            titles.append(("review", f"Review {winner.title.partition(':')[0]}"))
        start = types.Position(region.first_line - 1, 0)
        lenses += [types.CodeLens(types.Range(start, start), command(*each, document.uri, name)) for each in titles]
    return lenses
