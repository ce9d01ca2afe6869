"""What the server knows: its settings, its searches under way, and the last result for each document."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import ServerTextPosition, ServerTextRange

from kernelopt import __version__
from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.pool.control import Control
from kernelopt.source.encoding import decode_source, encode_like, normalized
from kernelopt.targets.base import Region
from kernelopt.targets.load import regions_in


@dataclass(frozen=True)
class Finished:
    region: Region
    optimization: Optimization


class Server(LanguageServer):
    def __init__(self, python: str | None) -> None:
        # Whole documents: pygls misplaces an incremental change in a file that has a form feed.
        super().__init__("kernelopt", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.python = python
        self.options: dict[str, Any] = {}
        self.running: dict[str, Control] = {}  # by URI
        self.finished: dict[str, Finished] = {}
        self.annotated: set[str] = set()  # the documents that show our diagnostics

    def text(self, uri: str) -> str:
        return str(self.workspace.get_text_document(uri).source).removeprefix("\ufeff")

    def regions(self, uri: str) -> list[Region]:
        """Raises if the text does not parse."""
        text = self.text(uri)
        return regions_in(normalized(text)) if "triton" in text else []

    def unsaved(self) -> dict[Path, bytes]:
        """Each open document whose text is not its file's, as that file would be saved."""
        found = {}
        for uri in self.workspace.text_documents:
            with contextlib.suppress(KernelOptError, UnicodeError):
                path, text = path_of(uri), normalized(self.text(uri))
                saved = path.read_bytes() if path.is_file() else b""
                if decode_source(saved, path.name) != text:
                    found[path] = encode_like(saved, text)
        return found

    def current_result(self, uri: str) -> Finished | None:
        """The document's result, unless any code that it was verified against has changed."""
        finished = self.finished.get(uri)
        return None if finished is None or finished.optimization.target.snapshot.outdated(self.unsaved()) else finished

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"KernelOPT: {message}"))

    def span(self, uri: str, start: tuple[int, int], end: tuple[int, int]) -> types.Range:
        """From lines and characters, counted from 0, to the client's units."""
        document = self.workspace.get_text_document(uri)
        return document.range_to_client_units(ServerTextRange(ServerTextPosition(*start), ServerTextPosition(*end)))


def path_of(uri: str) -> Path:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    if path is None:
        raise KernelOptError("save the file first: its imports are found from where it lies")
    return Path(path).resolve()
