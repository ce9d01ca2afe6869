"""The rules' findings, while the user types. They run none of the code, so they need no trust."""

import asyncio
import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types
from pygls.workspace import ServerTextPosition, ServerTextRange

from kernelopt.errors import KernelOptError
from kernelopt.lint.findings import Finding, Span
from kernelopt.source.encoding import normalized, split_lines
from kernelopt.source.merge import moved_lines
from kernelopt_server.diagnostics import SOURCE, publish
from kernelopt_server.state import Linted, Server, path_of

if TYPE_CHECKING:  # the rules are imported when a document first needs them, and so do not delay `initialize`
    from kernelopt.lint.installed import Triton
    from kernelopt.lint.options import Options

TYPING_S = 0.1
SYNTAX_ERROR, NOT_ANALYSED = "KO001", "KO003"


def schedule(server: Server, uri: str) -> None:
    if server.options.get("lint") is not False and uri not in server.linting:
        server.linting[uri] = asyncio.ensure_future(_catch_up(server, uri))


def forget(server: Server, uri: str) -> None:
    if task := server.linting.pop(uri, None):
        task.cancel()
    server.linted.pop(uri, None)
    publish(server, uri, "rules", [])


def current(server: Server, uri: str) -> Linted | None:
    """The findings in the text as it is now. None while it does not parse."""
    if server.options.get("lint") is False or not server.is_open(uri):
        return None
    text, known = normalized(server.text(uri)), server.linted.get(uri)
    return known if known and known.text == text else _lint(server, uri, text)[0]


async def _catch_up(server: Server, uri: str) -> None:
    """One analysis at a time, off the event loop. What it found in a text that has changed since is not shown."""
    try:
        text = None
        while text != normalized(server.text(uri)):
            await asyncio.sleep(TYPING_S)
            text = normalized(server.text(uri))
            linted, complaint = await asyncio.to_thread(_lint, server, uri, text)
        if complaint and complaint not in server.complaints:
            server.complaints.add(complaint)
            server.tell(
                f"{complaint}. The rules run with their defaults until that is mended.", types.MessageType.Warning
            )
        if linted:
            server.linted[uri] = linted
        findings = linted.findings if linted else _carried_over(server.linted.get(uri), text or "")
        lines = [*split_lines(text or ""), ""]
        publish(server, uri, "rules", [diagnostic(server, uri, lines, each) for each in findings])
    finally:
        if server.linting.get(uri) is asyncio.current_task():
            del server.linting[uri]


def _lint(server: Server, uri: str, text: str) -> tuple[Linted | None, str | None]:
    """With what is wrong with the settings, if anything is."""
    from kernelopt.lint.engine import check_text, may_have_kernels

    if not may_have_kernels(text):
        return Linted(text, ()), None
    options, complaint = options_for(server, uri)
    if uri.startswith("file:") and options.excludes(path_of(uri)):
        return Linted(text, ()), complaint
    findings = check_text(text, replace(options, codes=options.codes | {SYNTAX_ERROR}))
    return None if findings and findings[0].code == SYNTAX_ERROR else Linted(text, tuple(findings)), complaint


def options_for(server: Server, uri: str) -> tuple["Options", str | None]:
    from kernelopt.lint.options import Options, load_options

    python = server.python or server.options.get("python")
    triton = _installed(python if isinstance(python, str) else None)
    folder = path_of(uri).parent if uri.startswith("file:") else next(iter(server.roots()), Path("/"))
    try:
        return load_options(folder, {"ignore": server.options.get("lint_ignore")}, triton), None
    except KernelOptError as error:
        return Options(triton=triton), str(error)


@functools.cache
def _installed(python: str | None) -> "Triton | None":
    from kernelopt.lint.installed import installed_triton

    return installed_triton(python)


def _carried_over(last: Linted | None, text: str) -> list[Finding]:
    """Half-typed code keeps the findings on the lines that it has not touched, so that nothing flickers."""
    moved = moved_lines(last.text, text) if last and last.findings else {}

    def shifted(span: Span) -> Span | None:
        first, end = moved.get(span.line - 1), moved.get(span.end_line - 1)
        return None if first is None or end is None else replace(span, line=first + 1, end_line=end + 1)

    kept = []
    for finding in last.findings if last else ():
        if span := shifted(finding.span):
            related = tuple(replace(each, span=place) for each in finding.related if (place := shifted(each.span)))
            kept.append(replace(finding, span=span, related=related, fix=None))
    return kept


def client_range(server: Server, lines: list[str], span: Span) -> types.Range:
    start, end = (span.line - 1, span.column - 1), (span.end_line - 1, span.end_column - 1)
    return server.workspace.position_codec.range_to_client_units(
        lines, ServerTextRange(ServerTextPosition(*start), ServerTextPosition(*end))
    )


def diagnostic(server: Server, uri: str, lines: list[str], finding: Finding) -> types.Diagnostic:
    severity = "Information" if finding.code == NOT_ANALYSED else finding.severity.capitalize()
    related = [
        types.DiagnosticRelatedInformation(types.Location(uri, client_range(server, lines, each.span)), each.message)
        for each in finding.related
    ]
    return types.Diagnostic(
        client_range(server, lines, finding.span),
        finding.message,
        severity=types.DiagnosticSeverity[severity],
        code=finding.code,
        source=SOURCE,
        related_information=related or None,
    )
