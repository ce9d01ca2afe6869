"""What the user does with a hint: see what changed, restore the previous version, or accept the new one."""

from kernelopt.errors import KernelOptError
from kernelopt.store.notebook import Entry
from kernelopt.targets.version import Version, origin
from kernelopt_server import documents
from kernelopt_server.edits import Diff, apply_texts, show_diff
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server


def _require_hint(server: Server, document: Document, kernel: str) -> tuple[Entry, Version, Version]:
    """With the last good version, and the present one."""
    hint = next((entry for entry in documents.current(server, document, kernel) if entry.kind == "hint"), None)
    if hint is None or document.notebook.good is None:
        raise KernelOptError(f"{kernel} has changed since the hint; save the file to check it again")
    return hint, document.notebook.good, hint.version.reread(document.root, server.read)


async def show_change(server: Server, document: Document, kernel: str) -> dict[str, list[str]]:
    hint, good, now = _require_hint(server, document, kernel)
    paths = sorted(now.restored(good, kernel), key=lambda path: (path != now.file, path)) or [now.file]
    texts = {origin(document.root, path).resolve(): good.texts[path] for path in paths}
    title, summary = f"{kernel} since its last good version", (hint.notes[0].message,)
    await show_diff(server, document, Diff("previous", kernel, title, texts, summary))
    return {"files": paths}


async def restore(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    _, good, now = _require_hint(server, document, kernel)
    texts = {origin(document.root, path).resolve(): text for path, text in now.restored(good, kernel).items()}
    return await apply_texts(server, f"Restore {kernel}", texts)


async def accept(server: Server, document: Document, kernel: str) -> dict[str, bool]:
    hint, good, _ = _require_hint(server, document, kernel)
    document.notebook.remove(kernel, "hint")
    document.notebook.good = good.with_kernel_of(hint.version, kernel)  # the others may have been saved since
    record(server, document)
    return {"accepted": True}
