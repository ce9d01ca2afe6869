"""What the user does with a search's winner: review, apply or discard it. Other results can be dismissed."""

from kernelopt.errors import KernelOptError
from kernelopt.store.notebook import Winner
from kernelopt_server import documents
from kernelopt_server.edits import Diff, apply_texts, show_diff
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server, Texts


def require_winner(server: Server, document: Document, kernel: str) -> tuple[Winner, Texts]:
    """With the files as they would be. VS Code applies an edit even to a later version, so we check."""
    found = documents.offer(server, document, kernel)
    if found is None:
        raise KernelOptError("the code has changed since this result was verified; optimize it again")
    return found


async def review(server: Server, document: Document, kernel: str) -> dict[str, str]:
    winner, texts = require_winner(server, document, kernel)
    diff = Diff("result", kernel, winner.title, texts, winner.summary, winner.gates)
    await show_diff(server, document, diff)
    return {"run": winner.run}


async def apply(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    winner, texts = require_winner(server, document, kernel)
    return await apply_texts(server, f"Apply {winner.title}", texts)


async def discard(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    document.notebook.remove(kernel, "result")
    record(server, document)
    return {"discarded": True}


async def dismiss(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    notebook = document.notebook
    notebook.entries = tuple(each for each in notebook.entries if each.kernel != kernel or not each.is_report)
    record(server, document)
    return {"dismissed": True}
