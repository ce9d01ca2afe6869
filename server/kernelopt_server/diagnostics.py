"""The gates' results, as diagnostics on the kernel's name or on the line where a candidate failed."""

import difflib

from lsprotocol import types

from kernelopt.gates.evidence import concessions, hint, unverified_lines
from kernelopt.gates.verdict import Gate
from kernelopt.search.result import Result
from kernelopt.source.encoding import decode_source, normalized, split_lines
from kernelopt.targets.base import Region
from kernelopt_server.state import Finished, Server

Severity = types.DiagnosticSeverity


def publish_result(server: Server, uri: str, finished: Finished) -> None:
    result = finished.optimization.result
    name = _name_span(server, uri, finished.region)
    found = [_note(name, result.outcome, "; ".join([result.headline, *concessions(result.terms)]))]
    for number, gate in enumerate(result.gates if result.diff or result.rejected else (), 1):
        message = "\n".join([f"Gate {number}, {gate.name}: {gate.status}. {gate.detail}", *_evidence(gate, result)])
        # A failed gate is the candidate's fault and not the user's, so it is no warning on their code.
        found.append(_note(_fault_span(server, uri, finished, gate) or name, gate.name, message))
    _publish(server, uri, found)


def publish_failure(server: Server, uri: str, region: Region, message: str) -> None:
    _publish(server, uri, [_note(_name_span(server, uri, region), "not-run", message, Severity.Warning)])


def clear(server: Server, uri: str) -> None:
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
    server.annotated.discard(uri)


def _evidence(gate: Gate, result: Result) -> list[str]:
    lines = []
    if coverage := gate.coverage:
        lists = {
            "Not covered": coverage.not_covered,
            "Unverified": unverified_lines(coverage.unverified),
            "Faults in the baseline": coverage.baseline_faults,
        }
        lines += [f"{label}: {'; '.join(entries)}" for label, entries in lists.items() if entries]
    if advice := hint(gate):
        lines.append(f"Hint: {advice}")
    return lines + [f"Repeat: {each.repeat}" for each in result.rejected[:1] if each.gate == gate]


def _fault_span(server: Server, uri: str, finished: Finished, gate: Gate) -> types.Range | None:
    """A counterexample's line is the candidate's, so it means something here only if the edit left it as it is."""
    result, target, example = finished.optimization.result, finished.optimization.target, gate.counterexample
    content = result.rejected[0].files.get(target.subject.path) if result.rejected else None
    if not (example and example.line and example.path and content and example.path.endswith(content)):
        return None
    theirs = split_lines(decode_source(target.blobs[content], "the candidate"))
    ours = split_lines(normalized(server.text(uri)))
    for start, place, length in difflib.SequenceMatcher(None, theirs, ours, autojunk=False).get_matching_blocks():
        if start < example.line <= start + length:
            line = place + example.line - 1 - start
            text = ours[line].rstrip()
            return server.span(uri, (line, len(text) - len(text.lstrip())), (line, len(text)))
    return None


def _name_span(server: Server, uri: str, region: Region) -> types.Range:
    line, column = region.name_line - 1, region.name_column
    return server.span(uri, (line, column), (line, column + len(region.name)))


def _note(span: types.Range, code: str, message: str, severity: Severity = Severity.Information) -> types.Diagnostic:
    return types.Diagnostic(span, message, severity=severity, code=code, source="kernelopt")


def _publish(server: Server, uri: str, diagnostics: list[types.Diagnostic]) -> None:
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))
    server.annotated.add(uri)
