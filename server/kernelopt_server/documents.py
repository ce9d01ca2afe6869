"""A document's kernels or model, and which of the entries in its notebook still hold."""

import contextlib

from kernelopt.errors import KernelOptError
from kernelopt.source.merge import carried_over, moved_lines
from kernelopt.store.notebook import Entry, Notebook, Winner, load_notebook, save_notebook
from kernelopt.targets.base import Region
from kernelopt.targets.load import models_in, regions_in
from kernelopt.targets.version import Version, origin, relative, take_version
from kernelopt_server import exports
from kernelopt_server.state import Document, Server, Texts, path_of


def find_document(server: Server, uri: str, model: str | None = None) -> Document | None:
    """None for a file with no kernel and no model. A document's regions are brought up to date if its text parses.

    `model` counts as one from now on, though the file has no inputs for it or has another.
    """
    with contextlib.suppress(KernelOptError):
        path = path_of(uri)
        kernels, asked = regions_in(text := server.read(path)), frozenset([model] if model else [])
        if uri not in server.documents and (kernels or models_in(text, asked)):
            server.documents[uri] = _open(server, uri)
        if document := server.documents.get(uri):
            models = () if kernels else models_in(text, document.asked | asked)
            document.regions, document.has_models, document.parsed = kernels or models, bool(models), text
            document.asked |= asked & {region.name for region in models}
    return server.documents.get(uri)


def _open(server: Server, uri: str) -> Document:
    path = path_of(uri)
    document = Document(uri, path, server.root_of(path), Notebook())
    try:
        if server.options.get("trusted") is not False:  # a repository could bring results of its own making
            document.notebook = load_notebook(document.root, relative(document.root, path))
            document.stored = document.notebook.entries
            document.asked = frozenset(entry.kernel for entry in document.stored if entry.capture)
    except KernelOptError as error:
        server.tell(str(error))
    adopt_saved(server, document)
    return document


def adopt_saved(server: Server, document: Document) -> None:
    """What is on disk becomes the last good version, but for the kernels whose hints say that it is not good."""
    with contextlib.suppress(KernelOptError, OSError):
        version = on_disk(server, document)
        document.saved, notebook = version.texts, document.notebook
        version.require_parsed()  # or no later save could be compared with it
        for hint in notebook.hints:
            if hint.version.of_kernel(hint.kernel) != version.of_kernel(hint.kernel):
                notebook.remove(hint.kernel, "hint")
        advance(document, version)


def on_disk(server: Server, document: Document) -> Version:
    return take_version(server.request(document, None, unsaved=False), document.root)


def store(server: Server, document: Document) -> None:
    try:
        save_notebook(document.root, relative(document.root, document.path), document.notebook, document.stored)
        document.stored = document.notebook.entries
    except KernelOptError as error:
        server.log(f"results will not survive a restart: {error}")


def is_parsed(server: Server, document: Document) -> bool:
    return document.parsed == server.read(document.path)


def regions(server: Server, document: Document) -> list[Region]:
    """While the text does not parse, those of the last text that did, where their names now are."""
    moved = moved_lines(document.parsed, server.read(document.path))
    found = []
    for region in (region for region in document.regions if region.name_line - 1 in moved):
        shift = moved[region.name_line - 1] + 1 - region.name_line
        first, last = max(region.first_line + shift, 1), region.last_line + shift
        found.append(Region(region.name, first, last, region.name_line + shift, region.name_column))
    return found


def holds(server: Server, document: Document, entry: Entry) -> bool:
    try:
        now = entry.version.reread(document.root, server.read)
        essence = Version.of_kernel if entry.kind == "hint" else Version.of_run
        return now == entry.version or essence(now, entry.kernel) == essence(entry.version, entry.kernel)
    except KernelOptError:
        return False


def current(server: Server, document: Document, kernel: str) -> list[Entry]:
    return [each for each in document.notebook.entries if each.kernel == kernel and holds(server, document, each)]


def offer(server: Server, document: Document, kernel: str) -> tuple[Winner, Texts] | None:
    """The kernel's winner, and the files that it changes as they would be with it."""
    for entry in current(server, document, kernel):
        if entry.winner and entry.winner.export:
            if exports.standing(server, document, entry.winner) == "open":
                return entry.winner, exports.texts(document, entry.winner)
        elif entry.winner and (texts := _carried_over(server, document, entry.version, entry.winner)):
            with contextlib.suppress(KernelOptError):
                if _has_winner(entry.version.with_texts(texts), entry, entry.winner):
                    return entry.winner, {origin(document.root, path).resolve(): text for path, text in texts.items()}
    return None


def exported(server: Server, document: Document, model: str) -> Winner | None:
    """The model's winner, whatever has become of the file that it is for."""
    return next((each.winner for each in current(server, document, model) if each.winner and each.winner.export), None)


def _carried_over(server: Server, document: Document, version: Version, winner: Winner) -> dict[str, str] | None:
    texts = {}
    for path in sorted(winner.texts, key=lambda path: (path != version.file, path)):
        text = carried_over(version.texts[path], winner.texts[path], server.read(origin(document.root, path)))
        if text is None:
            return None
        texts[path] = text
    return texts


def _has_winner(version: Version, entry: Entry, winner: Winner) -> bool:
    verified = entry.version.with_texts(winner.texts)
    return version.of_edit(entry.kernel, entry.version) == verified.of_edit(entry.kernel, entry.version)


def label(server: Server, document: Document, kernel: str) -> str | None:
    """The newest result that holds, which may be that of a winner that has been applied."""
    for entry in reversed([entry for entry in document.notebook.entries if entry.label]):
        if entry.kernel == kernel and holds(server, document, entry):
            return entry.winner.label if entry.winner and exports.is_applied(server, document, entry) else entry.label
        if (winner := entry.winner) and not winner.export and kernel in (winner.kernels or (entry.kernel,)):
            with contextlib.suppress(KernelOptError):
                if _has_winner(entry.version.reread(document.root, server.read), entry, winner):
                    return winner.label
    return None


def without_hinted(document: Document, saved: Version) -> Version:
    """With each kernel that has a hint as it last was good."""
    for hint in document.notebook.hints:
        saved = saved.with_kernel_of(document.notebook.good or saved, hint.kernel)
    return saved


def advance(document: Document, saved: Version) -> None:
    document.notebook.good = without_hinted(document, saved)


def watch(server: Server) -> None:
    """Every file that a last good version or a result rests on."""
    files = {
        origin(document.root, path)
        for document in server.documents.values()
        for texts in (
            document.saved,
            *(entry.version.texts for entry in document.notebook.entries),
            *(entry.winner.texts for entry in document.notebook.entries if entry.winner),
        )
        for path in texts
    }
    if server.watcher:
        server.watcher.watch({*files, *(file.resolve() for file in files)})
