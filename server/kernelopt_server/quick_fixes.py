"""The code actions on the rules' findings: fix one, ignore one, and fix all that is safe."""

import bisect
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from kernelopt.errors import KernelOptError
from kernelopt.lint.findings import Fix, Span
from kernelopt.source.encoding import normalized, split_lines
from kernelopt_server import linting
from kernelopt_server.edits import versioned_edit, workspace_edit
from kernelopt_server.plain_text import plain
from kernelopt_server.state import Server, path_of

FIX_ALL = "source.fixAll.kernelopt"
MAX_FINDINGS = 20  # in one selection


def quick_fixes(server: Server, params: types.CodeActionParams) -> Iterator[types.CodeAction]:
    """They hold their edit as data, for `edit_of` to make at the click."""
    uri, first, last = params.text_document.uri, params.range.start.line + 1, params.range.end.line + 1
    linted = linting.current(server, uri)
    touched = (
        [each for each in linted.findings if each.span.line <= last and first <= each.span.end_line] if linted else []
    )
    touched = [each for each in touched if each.code != linting.NOT_ANALYSED][:MAX_FINDINGS]
    if not (linted and touched):
        return
    from kernelopt.lint.engine import parse
    from kernelopt.lint.suppression import suppressions

    lines = [*split_lines(linted.text), ""]
    for finding, suppression in zip(touched, suppressions(parse(linted.text), touched), strict=True):
        diagnostics = [linting.diagnostic(server, uri, lines, finding)]
        for fix in filter(None, (finding.fix, suppression)):
            data = {"uri": uri, "text": _digest(linted.text), "splices": _plain(fix)}
            is_preferred = fix is finding.fix and fix.safe
            yield types.CodeAction(
                plain(fix.title),
                kind=types.CodeActionKind.QuickFix,
                diagnostics=diagnostics,
                is_preferred=is_preferred,
                data=data,
            )


def fix_all(server: Server, uri: str) -> Iterator[types.CodeAction]:
    """Editors ask for it as they save, and apply it at once."""
    linted = linting.current(server, uri)
    if linted and uri.startswith("file:") and any(each.fix and each.fix.safe for each in linted.findings):
        from kernelopt.lint.engine import fix_text

        text, _ = fix_text(linted.text, linting.options_for(server, uri)[0])
        yield types.CodeAction(
            "Make KernelOPT's safe fixes", kind=FIX_ALL, edit=workspace_edit(server, {path_of(uri): text})
        )


def edit_of(server: Server, data: dict[str, Any]) -> types.WorkspaceEdit:
    uri = data["uri"]
    present = server.text(uri) if server.is_open(uri) else ""
    text = normalized(present)
    if _digest(text) != data["text"]:
        raise KernelOptError("the file has changed since this fix was offered")
    lines, ends = [*split_lines(text), ""], split_lines(present)
    starts = [0, *itertools.accumulate(len(line) for line in lines if line.endswith("\n"))]

    def position(offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(starts, offset)
        return line, offset - starts[line - 1] + 1

    newline = ends[0][len(ends[0].rstrip("\r\n")) :] or "\n"
    edits = [
        types.TextEdit(
            linting.client_range(server, lines, Span(*position(start), *position(stop))), new.replace("\n", newline)
        )
        for start, stop, new in sorted(data["splices"], key=lambda splice: splice[:2])
    ]
    return versioned_edit(server, {uri: edits})


def _plain(fix: Fix) -> list[list[int | str]]:
    return [[each.start, each.stop, each.text] for each in fix.splices]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
