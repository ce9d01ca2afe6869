"""textDocument/didSave: each changed kernel is compared with its last good version, in the background."""

import asyncio
import contextlib
import dataclasses
import functools

from lsprotocol import types

from kernelopt.commands.regression import Regression, find_regression
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.base import WorkerLost
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.store.notebook import Entry, Note, Severity
from kernelopt.targets.load import regions_in
from kernelopt.targets.version import Version, origin, relative
from kernelopt_server import documents
from kernelopt_server.jobs import is_running, run_job, stop_jobs
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server, path_of

TITLE = "Checking"


async def did_save(server: Server, params: types.DidSaveTextDocumentParams) -> None:
    """The saved file may be a helper of kernels in others."""
    documents.find_document(server, params.text_document.uri)
    checks = []
    for document in server.documents.values():
        with contextlib.suppress(KernelOptError, OSError):
            files = {document.path, *(origin(document.root, path).resolve() for path in document.saved)}
            if path_of(params.text_document.uri) in files:
                # At once, so that the watcher does not take this for a change from outside.
                version = documents.on_disk(server, document)
                document.saved = version.texts
                if params.text_document.uri == document.uri:
                    _mind_early_save(document)
                checks.append(_check(server, document, version))
    await asyncio.gather(*checks)


def note_opening(server: Server, document: Document) -> None:
    with contextlib.suppress(OSError):
        text, seen = server.read(document.path), document.saved.get(relative(document.root, document.path))
        if text == document.parsed and text != seen:
            document.opened_as = text, document.path.stat().st_mtime_ns


def _mind_early_save(document: Document) -> None:
    """A save that was written before we first read the file is compared with the text that was opened."""
    opened_as, document.opened_as = document.opened_as, None
    if opened_as and document.notebook.good and opened_as[1] == document.path.stat().st_mtime_ns:
        document.notebook.good = document.notebook.good.with_text(opened_as[0])


def notice_outside_change(server: Server, document: Document) -> None:
    """What another program wrote is not run unasked, and the next save is compared with it."""
    with contextlib.suppress(KernelOptError, OSError):
        now = documents.on_disk(server, document)
        before = dataclasses.replace(now, texts=document.saved)
        names = [region.name for region in regions_in(now.text)]
        if names and all(before.of_kernel(name) == now.of_kernel(name) for name in names):
            document.saved = now.texts  # as after a formatter, which must not end the check of the save before it
            return
    stop_jobs(server, document.uri, TITLE)
    documents.adopt_saved(server, document)


async def _check(server: Server, document: Document, saved: Version) -> None:
    notebook, good = document.notebook, document.notebook.good or saved
    try:
        saved.require_parsed()
    except KernelOptError as error:  # which other tools show
        server.log(f"{document.path.name} is not checked: in it or in an import, {error}")
        return
    changed = _changed_kernels(good, saved)
    essences = {kernel: saved.of_run(kernel) for kernel in changed}
    if essences == document.checking and is_running(server, document.uri, TITLE):
        return
    stop_jobs(server, document.uri, TITLE)
    document.checking = essences
    for hint in notebook.hints:
        if hint.kernel not in changed or saved.of_kernel(hint.kernel) != hint.version.of_kernel(hint.kernel):
            notebook.remove(hint.kernel, "hint")
    # A hint speaks for the other kernels of its launcher too.
    hinted = {hint.kernel for hint in notebook.hints}
    changed = [name for name in _changed_kernels(good, documents.without_hinted(document, saved)) if name not in hinted]
    if changed and server.options.get("trusted") is True and server.options.get("check_on_save") is not False:
        try:
            work = functools.partial(_compare, good, saved, changed, server.settings(document.root))
            found = await run_job(server, document.uri, f"{TITLE} {', '.join(changed)}", work)
        except KernelOptError as error:
            server.log(f"the check of {document.path.name} was stopped: {error}")
            return
        for kernel, regression in found.items():
            severity: Severity = "error" if regression.kind == "broken" else "warning"
            note = Note(regression.kind, regression.message, severity, regression.line)
            notebook.add(Entry("hint", kernel, saved, (note,)))
    documents.advance(document, saved)
    record(server, document)


def _changed_kernels(good: Version, saved: Version) -> list[str]:
    known = {region.name for region in regions_in(good.text)}
    names = [region.name for region in regions_in(saved.text) if region.name in known]
    if not names or not saved.has_workload:
        return []
    return [name for name in names if good.of_kernel(name) != saved.of_kernel(name)]


def _compare(
    good: Version, saved: Version, kernels: list[str], settings: Settings, control: Control
) -> dict[str, Regression]:
    """Kernels that one launcher serves all change with it, and what is found is told once."""
    found: dict[str, Regression] = {}
    seen = [dataclasses.replace(saved, texts=good.texts | saved.texts)]  # as when nothing goes back
    for kernel in sorted(kernels, key=lambda name: good.of_definition(name) == saved.of_definition(name)):
        # Only this kernel goes back, so both sides have today's inputs and another's fault is not laid at its door.
        if (before := saved.with_kernel_of(good, kernel)) not in seen:
            try:
                if regression := find_regression(before, saved, kernel, settings, control):
                    found[kernel] = regression
                seen.append(before)
            except (Aborted, WorkerLost):  # which say nothing of the code, so it does not become the good version
                raise
            except KernelOptError as error:
                control.progress(f"{kernel} cannot be compared with its previous version: {error}")
    return found
