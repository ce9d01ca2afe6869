"""The gates' results, as diagnostics on the kernel's name."""

from lsprotocol import types

from kernelopt.targets.base import Region
from kernelopt_server.state import Finished, Server

Severity = types.DiagnosticSeverity


def publish_result(server: Server, uri: str, finished: Finished) -> None:
    result = finished.optimization.result
    notes: list[tuple[str, str, Severity]] = [(result.outcome, result.headline, Severity.Information)]
    # A failed gate is the candidate's fault and not the user's, so it is no warning on their code.
    if result.diff or result.rejected:
        notes += [
            (gate.name, f"Gate {number}, {gate.name}: {gate.status}. {gate.detail}", Severity.Information)
            for number, gate in enumerate(result.gates, 1)
        ]
    _publish(server, uri, finished.region, notes)


def publish_failure(server: Server, uri: str, region: Region, message: str) -> None:
    _publish(server, uri, region, [("not-run", message, Severity.Warning)])


def clear(server: Server, uri: str) -> None:
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
    server.annotated.discard(uri)


def _publish(server: Server, uri: str, region: Region, notes: list[tuple[str, str, Severity]]) -> None:
    line, column = region.name_line - 1, region.name_column
    span = server.span(uri, (line, column), (line, column + len(region.name)))
    diagnostics = [
        types.Diagnostic(span, message, severity=severity, code=code, source="kernelopt")
        for code, message, severity in notes
    ]
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))
    server.annotated.add(uri)
