"""textDocument/codeAction and codeAction/resolve."""

import contextlib
from collections.abc import Iterator

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelopt.errors import KernelOptError
from kernelopt.store.notebook import Winner
from kernelopt.targets.base import Region
from kernelopt.targets.load import has_own_workload, workload_template
from kernelopt.targets.recorded import calls_of
from kernelopt_server import documents, exports
from kernelopt_server.commands import MEASURING, MEASURING_A_MODEL, command
from kernelopt_server.diagnostics import SOURCE
from kernelopt_server.edits import workspace_edit
from kernelopt_server.quick_fixes import FIX_ALL, edit_of, fix_all, quick_fixes
from kernelopt_server.refresh import place
from kernelopt_server.state import Document, Server
from kernelopt_server.winners import require_applicable

REWRITE, FIX = types.CodeActionKind.RefactorRewrite, types.CodeActionKind.QuickFix
KINDS: list[types.CodeActionKind | str] = [REWRITE, FIX, FIX_ALL]
ON_A_HINT = {
    "showChange": "Show what changed",
    "restore": "Restore the previous version",
    "accept": "Accept as the new baseline",
}


def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    only = tuple(f"{_name(kind)}." for kind in params.context.only or ())
    fixes = [each if _resolves_edits(server) else resolve(server, each) for each in quick_fixes(server, params)]
    fixes += fix_all(server, params.text_document.uri) if f"{FIX_ALL}.".startswith(only) else ()
    return [
        each for each in (*fixes, *_on_results(server, params)) if not only or f"{_name(each.kind)}.".startswith(only)
    ]


def _on_results(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    document, actions = documents.find_document(server, params.text_document.uri), []
    if document is None or not documents.is_parsed(server, document):
        return []
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    for region in document.regions:
        inside = lines.start <= region.last_line and region.first_line < lines.stop
        for hint in (entry for entry in documents.current(server, document, region.name) if entry.kind == "hint"):
            if inside or place(server, document, region, hint, hint.notes[0]).start.line + 1 in lines:
                ours = [each for each in params.context.diagnostics if each.source == SOURCE] or None
                actions += [_running(name, title, FIX, document, region, ours) for name, title in ON_A_HINT.items()]
        if inside:
            actions += (_on_a_model if document.has_models else _on_a_kernel)(server, document, region)
    return actions


def resolve(server: Server, action: types.CodeAction) -> types.CodeAction:
    """The edit is made only at the click, after a check that the code is still what it was meant for."""
    try:
        if isinstance(action.data, dict) and "splices" in action.data:
            action.edit = edit_of(server, action.data)
        elif isinstance(action.data, dict) and (document := documents.find_document(server, action.data["uri"])):
            winner, texts = require_applicable(server, document, action.data["name"])
            if winner.run != action.data["run"]:
                raise KernelOptError("a later search has replaced this result")
            action.edit = workspace_edit(server, texts)
    except KernelOptError as error:
        raise JsonRpcException(str(error), code=types.LSPErrorCodes.RequestFailed) from error
    return action


def _on_a_kernel(server: Server, document: Document, region: Region) -> Iterator[types.CodeAction]:
    kernel = region.name
    yield _running("optimize", f"Optimize kernel {kernel}", REWRITE, document, region)
    if found := documents.offer(server, document, kernel):
        yield _applying(server, document, kernel, found[0])
        yield _running("review", "Review the result", FIX, document, region)
        yield _running("discard", "Discard the result", FIX, document, region)
    if any(entry.is_report for entry in documents.current(server, document, kernel)):
        yield _running("dismiss", "Dismiss KernelOPT's report", FIX, document, region)
    yield from _for_a_workload(server, document, region)
    yield from (_running(name, MEASURING[name], REWRITE, document, region) for name in ("profile", "verify"))


def _on_a_model(server: Server, document: Document, region: Region) -> Iterator[types.CodeAction]:
    model = region.name
    yield _running("optimize", f"Optimize model {model}", REWRITE, document, region)
    winner = documents.exported(server, document, model)
    if winner and (standing := exports.standing(server, document, winner)) != "applied":
        if standing == "open" and not exports.why_not_created(server, document, winner):
            action = _applying(server, document, model, winner)
            action.command = command("showExport", action.title, document.uri, model)
            yield action
        else:  # the command says what is in the way
            yield _running("apply", f"Apply {winner.title}", FIX, document, region)
        if standing == "open":
            yield _running("review", "Review the result", FIX, document, region)
        yield _running("discard", "Discard the result", FIX, document, region)
    if any(entry.is_report for entry in documents.current(server, document, model)):
        yield _running("dismiss", "Dismiss KernelOPT's report", FIX, document, region)
    yield _running("profile", MEASURING_A_MODEL["profile"], REWRITE, document, region)


def _applying(server: Server, document: Document, name: str, winner: Winner) -> types.CodeAction:
    data = {"uri": document.uri, "name": name, "run": winner.run}
    action = types.CodeAction(f"Apply {winner.title}", kind=FIX, data=data)
    return action if _resolves_edits(server) else resolve(server, action)


def _for_a_workload(server: Server, document: Document, region: Region) -> Iterator[types.CodeAction]:
    text = document.parsed
    if server.options.get("workload") or has_own_workload(text):
        return
    with contextlib.suppress(KernelOptError):  # a damaged recording is named by the commands that need it
        if calls_of(document.path, document.root, region.name):
            yield _running("record", "Record more calls", REWRITE, document, region)
            return
    yield _running("record", "Record a workload from a test or a script", FIX, document, region)
    if template := workload_template(text, region.name):
        edit = workspace_edit(server, {document.path: text.removesuffix("\n") + "\n" + template})
        yield types.CodeAction("Add a get_inputs() to fill in", kind=FIX, edit=edit)


def _running(
    name: str,
    title: str,
    kind: types.CodeActionKind,
    document: Document,
    region: Region,
    diagnostics: list[types.Diagnostic] | None = None,
) -> types.CodeAction:
    action = command(name, title, document.uri, region.name)
    return types.CodeAction(title, kind=kind, diagnostics=diagnostics, command=action)


def _resolves_edits(server: Server) -> bool:
    document = server.client_capabilities.text_document
    support = document.code_action.resolve_support if document and document.code_action else None
    return bool(support and "edit" in support.properties)


def _name(kind: types.CodeActionKind | str | None) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind or ""
