"""What the server knows: the client's options, the open documents, and what has been found on each."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import ServerTextPosition, ServerTextRange

from kernelopt import __version__
from kernelopt.analysis.dispatch import LineCost
from kernelopt.errors import KernelOptError
from kernelopt.lint.findings import Finding
from kernelopt.pool.control import Control
from kernelopt.settings import USER_KEYS, Settings, load_settings, project_root
from kernelopt.source.encoding import decode_source, encode_like, normalized, split_lines
from kernelopt.store.notebook import Entry, Notebook
from kernelopt.targets.base import Region, Request
from kernelopt.targets.version import Essence
from kernelopt_server.plain_text import without_links
from kernelopt_server.watching import Watcher

Texts = dict[Path, str]  # whole files


@dataclass
class Document:
    """An open file that has, or has had, a kernel or a model with inputs."""

    uri: str
    path: Path
    root: Path
    notebook: Notebook
    stored: tuple[Entry, ...] = ()  # its entries when it was last read or written
    regions: tuple[Region, ...] = ()  # of `parsed`
    has_models: bool = False  # whether they are models, which a file with kernels has none of
    asked: frozenset[str] = frozenset()  # the models that commands have named
    parsed: str = ""  # the last text that had no syntax error
    saved: dict[str, str] = field(default_factory=dict)  # it and its imports, as last seen on disk
    opened_as: tuple[str, int] | None = None  # a first text that was not the file's, and the file's time then
    checking: dict[str, Essence] = field(default_factory=dict)  # the kernels of the last check on save
    labels: dict[str, str] = field(default_factory=dict)
    offered: dict[str, Texts] = field(default_factory=dict)  # by kernel, with its winner
    costs: tuple[str, list[LineCost]] = ("", [])  # the text at the last refresh, and the times of its lines


@dataclass(frozen=True)
class Linted:
    text: str
    findings: tuple[Finding, ...]


class Server(LanguageServer):
    def __init__(self, python: str | None) -> None:
        # Whole documents: pygls misplaces an incremental change in a file that has a form feed.
        super().__init__("kernelopt", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.python = python
        self.options: dict[str, Any] = {}
        self.opened: dict[Path, str] = {}  # every open file, to its URI
        self.documents: dict[str, Document] = {}  # by URI
        self.running: dict[tuple[str, str], Control] = {}  # by URI and title
        self.asking: list[Control] = []  # for the machine's description, which shows no progress
        self.gpu: str | None = None  # empty for none, once that is known
        self.watcher: Watcher | None = None
        self.pending: asyncio.TimerHandle | None = None  # a refresh after typing
        self.shown: dict[str, dict[str, list[types.Diagnostic]]] = {}  # by URI, then by what they come from
        self.linted: dict[str, Linted] = {}  # by URI, of the last text that had no syntax error
        self.linting: dict[str, asyncio.Future[None]] = {}  # by URI
        self.complaints: set[str] = set()  # about the rules' settings; each is made once

    def text(self, uri: str) -> str:
        """With the document's own line ends."""
        return str(self.workspace.get_text_document(uri).source).removeprefix("\ufeff")

    def read(self, path: Path) -> str:
        """As the user sees the file."""
        uri = self.opened.get(path) or self.opened.get(path.resolve())
        return normalized(self.text(uri)) if uri else read_saved(path)

    def is_open(self, uri: str) -> bool:
        """pygls keeps documents under their URIs without the escapes."""
        return unquote(uri) in self.workspace.text_documents

    def uri_of(self, path: Path) -> str:
        return self.opened.get(path, path.as_uri())

    def unsaved(self) -> dict[Path, bytes]:
        """Each open document whose text is not its file's, as that file would be saved."""
        found = {}
        for path in self.opened:
            with contextlib.suppress(KernelOptError, UnicodeError, OSError):
                saved, text = path.read_bytes() if path.is_file() else b"", self.read(path)
                if decode_source(saved, path.name) != text:
                    found[path] = encode_like(saved, text)
        return found

    def roots(self) -> list[Path]:
        folders = [path_of(folder.uri) for folder in self.workspace.folders.values() if folder.uri.startswith("file:")]
        return folders + ([Path(self.workspace.root_path).resolve()] if self.workspace.root_path else [])

    def root_of(self, file: Path) -> Path:
        around = (folder for folder in self.roots() if file.is_relative_to(folder))
        return project_root(max(around, key=lambda folder: len(folder.parts), default=file.parent))

    def settings(self, root: Path) -> Settings:
        chosen = {name: self.options.get(name) for name in USER_KEYS}
        return load_settings(root, chosen | ({"python": self.python} if self.python else {}))

    def request(self, document: Document, name: str | None, unsaved: bool = True) -> Request:
        workload = self.options.get("workload")
        path = document.root / workload if workload and isinstance(workload, str) else None
        return Request(document.path, name, path, self.unsaved() if unsaved else {})

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"KernelOPT: {without_links(message)}"))

    def log(self, message: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Info, message))

    def notify(self, method: str, **params: Any) -> None:
        """For a client that has our own extensions of LSP."""
        if self.options.get("diff_view"):
            self.protocol.notify(f"kernelopt/{method}", params)

    def span(self, text: str, start: tuple[int, int], end: tuple[int, int]) -> types.Range:
        """From lines and characters, counted from 0, to the client's units."""
        span = ServerTextRange(ServerTextPosition(*start), ServerTextPosition(*end))
        return self.workspace.position_codec.range_to_client_units([*split_lines(text), ""], span)

    def name_span(self, text: str, region: Region) -> types.Range:
        line, column = region.name_line - 1, region.name_column
        return self.span(text, (line, column), (line, column + len(region.name)))


def read_saved(path: Path) -> str:
    """A file that is gone, or is no source, has nothing in it."""
    try:
        return decode_source(path.read_bytes(), path.name)
    except (OSError, KernelOptError):
        return ""


def path_of(uri: str) -> Path:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    if path is None:
        raise KernelOptError("save the file first: its imports are found from where it lies")
    return Path(path).resolve()
