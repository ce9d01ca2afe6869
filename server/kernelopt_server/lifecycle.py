"""initialize, shutdown, and the changes to documents that outdate what was published."""

from lsprotocol import types

from kernelopt_server import diagnostics
from kernelopt_server.state import Server


def initialize(server: Server, params: types.InitializeParams) -> None:
    options = params.initialization_options
    server.options = options if isinstance(options, dict) else {}


def did_change(server: Server, params: types.DidChangeTextDocumentParams) -> None:
    """A change to any file may outdate a result in another. One that is undone brings the result back."""
    for uri in server.annotated | server.finished.keys():
        finished = server.current_result(uri)
        if finished and uri not in server.annotated:
            diagnostics.publish_result(server, uri, finished)
        elif not finished and uri in server.annotated and (uri in server.finished or uri == params.text_document.uri):
            diagnostics.clear(server, uri)


def did_close(server: Server, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    if control := server.running.get(uri):
        control.abort.set()
    server.finished.pop(uri, None)
    if uri in server.annotated:
        diagnostics.clear(server, uri)


def stop_searches(server: Server, *_: object) -> None:
    for control in list(server.running.values()):
        control.abort.set()
