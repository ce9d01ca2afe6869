"""initialize, shutdown, and the changes to documents and files that outdate what was published."""

import asyncio
import contextlib
import functools

from lsprotocol import types

from kernelopt.errors import KernelOptError
from kernelopt.targets.version import origin
from kernelopt_server import documents, linting, saving
from kernelopt_server.diagnostics import publish
from kernelopt_server.jobs import is_running, stop_jobs
from kernelopt_server.refresh import refresh
from kernelopt_server.state import Server, path_of, read_saved
from kernelopt_server.watching import Watcher

TYPING_S = 0.1  # keystrokes within this time are looked at together


def initialize(server: Server, params: types.InitializeParams) -> None:
    options = params.initialization_options
    server.options = options if isinstance(options, dict) else {}
    server.watcher = Watcher(functools.partial(_files_changed, server))


def did_open(server: Server, params: types.DidOpenTextDocumentParams) -> None:
    did_change(server, params)
    if document := server.documents.get(params.text_document.uri):
        saving.note_opening(server, document)


def did_change(server: Server, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    """A change to any file may outdate a result in another."""
    _note_open(server, params.text_document.uri)
    linting.schedule(server, params.text_document.uri)
    if params.text_document.uri not in server.documents:
        documents.find_document(server, params.text_document.uri)
    server.pending = server.pending or asyncio.get_running_loop().call_later(TYPING_S, _refresh_all, server)


def did_close(server: Server, params: types.DidCloseTextDocumentParams) -> None:
    """Its jobs go on: VS Code closes a previewed file at a click on another."""
    uri = params.text_document.uri
    server.opened = {path: each for path, each in server.opened.items() if each != uri}
    still_open = {each.uri for each in server.workspace.text_documents.values()}
    for other in still_open - {*server.opened.values()}:  # the same file, through a link
        _note_open(server, other)
    if not is_running(server, uri):
        server.documents.pop(uri, None)
        publish(server, uri, "results", [])
    linting.forget(server, uri)
    _refresh_all(server)


def _note_open(server: Server, uri: str) -> None:
    with contextlib.suppress(KernelOptError):
        server.opened[path_of(uri)] = uri


def shut_down(server: Server, *_: object) -> None:
    stop_jobs(server)
    if server.watcher:
        server.watcher.stop()


def _files_changed(server: Server) -> None:
    for document in server.documents.values():
        if any(read_saved(origin(document.root, path)) != text for path, text in document.saved.items()):
            saving.notice_outside_change(server, document)
    _refresh_all(server)


def _refresh_all(server: Server) -> None:
    server.pending = None
    for document in list(server.documents.values()):
        if document.notebook.entries or server.shown.get(document.uri, {}).get("results"):
            refresh(server, document)
    documents.watch(server)
