"""textDocument/inlayHint: the time of each line of a model that has been profiled."""

from collections.abc import Iterator
from dataclasses import replace

from lsprotocol import types

from kernelopt.analysis.dispatch import LineCost, by_line
from kernelopt.cli.report import table
from kernelopt.jobs.model import Step
from kernelopt.jobs.plurals import counted
from kernelopt.source.encoding import split_lines
from kernelopt.source.merge import moved_lines
from kernelopt.targets.version import followed_lines
from kernelopt_server import documents
from kernelopt_server.plain_text import fenced
from kernelopt_server.state import Document, Server

MOST_ROWS = 20  # a line in a loop over layers may have hundreds of steps
KINDS = {"kernel": "generated", "other": "PyTorch"}


def inlay_hints(server: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    document = documents.find_document(server, params.text_document.uri)
    return [
        types.InlayHint(span.end, label, tooltip=fenced(server.client_capabilities, steps), padding_left=True)
        for span, label, steps in (timed_lines(server, document) if document else ())
        if params.range.start.line <= span.end.line <= params.range.end.line
    ]


def timed_lines(server: Server, document: Document) -> Iterator[tuple[types.Range, str, str]]:
    """Where each is, its time, and its steps. Half-typed code keeps them on the lines that it has not touched."""
    text = server.read(document.path)
    earlier, costs = (text, _costs(server, document)) if documents.is_parsed(server, document) else document.costs
    moved, lines = moved_lines(earlier, text) if costs else {}, split_lines(text)
    for cost in costs:
        if (line := moved.get(cost.line - 1)) is not None:
            code = lines[line].rstrip()
            span = server.span(text, (line, len(code) - len(code.lstrip())), (line, len(code)))
            yield span, _label(cost), _description(cost)


def refresh(server: Server, document: Document) -> None:
    """An editor asks again after a change to the document, but not when a result comes or an import changes."""
    costs, workspace = _costs(server, document), server.client_capabilities.workspace
    stale = [*map(_label, costs)] != [*map(_label, document.costs[1])]
    document.costs = document.parsed, costs
    if stale and workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
        server.workspace_inlay_hint_refresh(None)


def _costs(server: Server, document: Document) -> list[LineCost]:
    """Of the newest profile that holds, by the present lines. A formatter may have joined some."""
    names = {region.name for region in document.regions}
    for entry in reversed(document.notebook.entries):
        if (capture := entry.capture) and entry.kernel in names and documents.holds(server, document, entry):
            places = followed_lines(entry.version.text, document.parsed)
            graphs = (
                replace(each, steps=tuple(_moved(step, places) for step in each.steps)) for each in capture.graphs
            )
            return by_line(replace(capture, graphs=tuple(graphs)))
    return []


def _moved(step: Step, places: dict[int, int]) -> Step:
    return replace(step, lines=tuple(sorted({places[line] for line in step.lines if line in places})))


def _label(cost: LineCost) -> str:
    return f"{cost.time_ms:.3g} ms" + ", shared" * any(step.lines[1:] for step in cost.steps)


def _description(cost: LineCost) -> str:
    steps = sorted(cost.steps, key=lambda step: -step.time_ms)
    rows = [
        (
            step.name + f" ({step.count} times)" * (step.count > 1) + " *" * bool(step.lines[1:]),
            KINDS.get(step.kind, step.library),
            f"{step.time_ms:.4f} ms",
            f"{step.floor_ms:.4f} ms" if step.floor_ms else "",
        )
        for step in steps[:MOST_ROWS]
    ]
    lines = list(table([("name", "kind", "time", "floor"), *rows]))
    if rest := steps[MOST_ROWS:]:
        lines.append(f"and {counted(len(rest), 'shorter step')}: {sum(step.time_ms for step in rest):.4f} ms")
    if any(step.lines[1:] for step in steps[:MOST_ROWS]):
        lines.append("* does the work of other lines too, and counts in full for each")
    return "\n".join(lines)
