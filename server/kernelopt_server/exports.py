"""A model's result is a file beside it. It replaces only an empty one, or the export that its search began with."""

import contextlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from kernelopt.commands.optimize import Optimization
from kernelopt.errors import KernelOptError
from kernelopt.source.encoding import decode_source
from kernelopt.source.essence import statements
from kernelopt.store.notebook import Entry, Export, Winner
from kernelopt.targets.load import is_export_text
from kernelopt.targets.version import origin, relative
from kernelopt_server.edits import can_create, is_missing
from kernelopt_server.entries import how_to_use
from kernelopt_server.state import Document, Server, Texts


def of_search(root: Path, done: Optimization, unsaved: Mapping[Path, bytes]) -> Export | None:
    """None for a kernel. `unsaved` is what the editor held at the start, such as an export applied just before."""
    subject = done.target.subject
    if not subject.model:
        return None
    earlier = decode_source(unsaved.get(done.file, done.target.snapshot.contents[subject.path]), done.file.name)
    return Export(relative(root, done.file), PurePosixPath(subject.path).stem, earlier)


def of(winner: Winner) -> Export:
    assert winner.export is not None
    return winner.export


def file_of(document: Document, winner: Winner) -> Path:
    return origin(document.root, of(winner).path).resolve()


def texts(document: Document, winner: Winner) -> Texts:
    return {file_of(document, winner): winner.texts[of(winner).path]}


def standing(server: Server, document: Document, winner: Winner) -> Literal["open", "applied", "taken"]:
    export, file = of(winner), file_of(document, winner)
    present = server.read(file)
    if not present:  # as a file that cannot be read also seems
        with contextlib.suppress(OSError):
            if file in server.opened or not file.exists() or (file.is_file() and not file.stat().st_size):
                return "open"
        return "taken"
    if _is_same_code(present, winner.texts[export.path]):
        return "applied"
    return "open" if present == export.earlier and is_export_text(present) else "taken"


def _is_same_code(one: str, other: str) -> bool:
    """A formatter may have been over it at its first save."""
    try:
        return [each.essence for each in statements(one)] == [each.essence for each in statements(other)]
    except KernelOptError:
        return False


def is_applied(server: Server, document: Document, entry: Entry) -> bool:
    return bool(entry.winner and entry.winner.export and standing(server, document, entry.winner) == "applied")


def why_not_offered(server: Server, document: Document, winner: Winner) -> str:
    name = file_of(document, winner).name
    if standing(server, document, winner) == "applied":
        return f"{name} already holds this result; {how_to_use(of(winner))}"
    return f"{name} is not the export that the search began with, so it is not overwritten; move it away to apply this"


def why_not_created(server: Server, document: Document, winner: Winner) -> str | None:
    if can_create(server) or not is_missing(server, file_of(document, winner)):
        return None
    return (
        f"this editor cannot create files. Create an empty {of(winner).path} and apply the result again, "
        f"or save the model and run `kernelopt resume {winner.run} --apply`"
    )


def advice(server: Server, document: Document, winner: Winner) -> str:
    """For the end of a search."""
    if standing(server, document, winner) != "open":
        return why_not_offered(server, document, winner)
    return f"the model's Apply action writes {file_of(document, winner).name}. Then {how_to_use(of(winner))}"
