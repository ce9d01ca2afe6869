"""textDocument/didSave: each changed kernel is compared with its last good version, in the background."""

import asyncio
import contextlib
import dataclasses
import functools

from lsprotocol import types

from kernelopt.commands.regression import Regression, find_regression
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.store.notebook import Entry, Note, Severity
from kernelopt.targets.load import regions_in
from kernelopt.targets.version import Version, origin, take_version
from kernelopt_server import documents
from kernelopt_server.jobs import run_job, stop_jobs
from kernelopt_server.refresh import record
from kernelopt_server.state import Document, Server, path_of

TITLE = "Checking"


async def did_save(server: Server, params: types.DidSaveTextDocumentParams) -> None:
    """The saved file may be a helper of kernels in others."""
    documents.find_document(server, params.text_document.uri)
    checks = []
    for document in server.documents.values():
        with contextlib.suppress(KernelOptError, OSError):
            files = {document.path, *(origin(document.root, path) for path in document.saved)}
            if path_of(params.text_document.uri) in files:
                # At once, so that the watcher does not take this for a change from outside.
                version = take_version(server.request(document, None, unsaved=False), document.root)
                document.saved = version.texts
                checks.append(_check(server, document, version))
    await asyncio.gather(*checks)


async def _check(server: Server, document: Document, saved: Version) -> None:
    notebook, good = document.notebook, document.notebook.good or saved
    try:
        changed = _changed_kernels(good, saved)
        essences = {kernel: saved.of_kernel(kernel) for kernel in changed}
    except KernelOptError:  # it does not parse, which other tools report
        return
    if essences == document.checking and any(uri == document.uri and TITLE in title for uri, title in server.running):
        return
    stop_jobs(server, document.uri, TITLE)
    document.checking = essences
    for hint in [entry for entry in notebook.entries if entry.kind == "hint"]:
        if essences.get(hint.kernel) == hint.version.of_kernel(hint.kernel):
            changed.remove(hint.kernel)
        else:
            notebook.remove(hint.kernel, "hint")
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
    seen: list[Version] = []
    for kernel in sorted(kernels, key=lambda name: good.of_definition(name) == saved.of_definition(name)):
        # Only this kernel goes back, so both sides have today's inputs and another's fault is not laid at its door.
        before = dataclasses.replace(saved, texts=good.texts | saved.texts | saved.restored(good, kernel))
        if before not in seen:
            seen.append(before)
            try:
                if regression := find_regression(before, saved, kernel, settings, control):
                    found[kernel] = regression
            except Aborted:
                raise
            except KernelOptError as error:
                control.progress(f"{kernel} cannot be compared with its previous version: {error}")
    return found
