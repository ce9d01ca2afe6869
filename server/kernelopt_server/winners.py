"""What the user does with a search's winner: review, apply or discard it. Other results can be dismissed."""

from kernelopt.errors import KernelOptError
from kernelopt.store.notebook import Winner
from kernelopt_server import documents, exports
from kernelopt_server.edits import Diff, apply_texts, is_missing, show_diff, show_file
from kernelopt_server.entries import how_to_use
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server, Texts

CHANGED = "the code has changed since this result was verified; optimize it again"


def require_winner(server: Server, document: Document, kernel: str) -> tuple[Winner, Texts]:
    """With the files as they would be. VS Code applies an edit even to a later version, so we check."""
    found = documents.offer(server, document, kernel)
    if found is None:
        winner = documents.exported(server, document, kernel)
        raise KernelOptError(exports.why_not_offered(server, document, winner) if winner else CHANGED)
    return found


def require_applicable(server: Server, document: Document, kernel: str) -> tuple[Winner, Texts]:
    winner, texts = require_winner(server, document, kernel)
    if winner.export and (obstacle := exports.why_not_created(server, document, winner)):
        raise KernelOptError(obstacle)
    return winner, texts


async def review(server: Server, document: Document, kernel: str) -> dict[str, str]:
    winner, texts = require_winner(server, document, kernel)
    diff = Diff("result", kernel, winner.title, texts, winner.summary, winner.gates)
    await show_diff(server, document, diff)
    return {"run": winner.run}


async def apply(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    winner, texts = require_applicable(server, document, kernel)
    answer = await apply_texts(server, f"Apply {winner.title}", texts)
    if winner.export:
        await _present(server, document, winner, show=not server.options.get("diff_view"))  # whose client shows it
    return answer


async def show_export(server: Server, document: Document, model: str) -> dict[str, bool]:
    """It follows the edit of a code action, which the editor may not have told us of yet."""
    winner = documents.exported(server, document, model)
    if winner is None or exports.standing(server, document, winner) == "taken":
        raise KernelOptError(exports.why_not_offered(server, document, winner) if winner else CHANGED)
    if is_missing(server, file := exports.file_of(document, winner)):
        raise KernelOptError(f"there is no {file.name} yet; apply the result first")
    await _present(server, document, winner, show=True)
    return {"shown": True}


async def _present(server: Server, document: Document, winner: Winner, show: bool) -> None:
    """An editor leaves an edit unsaved, and the new file empty until then, so it must not stay out of sight."""
    file = exports.file_of(document, winner)
    server.tell(f"save {file.name}, and {how_to_use(exports.of(winner))}")
    if show:
        await show_file(server, file)


async def discard(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    document.notebook.remove(kernel, "result")
    record(server, document)
    return {"discarded": True}


async def dismiss(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    notebook = document.notebook
    notebook.entries = tuple(each for each in notebook.entries if each.kernel != kernel or not each.is_report)
    record(server, document)
    return {"dismissed": True}
