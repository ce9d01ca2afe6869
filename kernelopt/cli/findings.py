"""Findings as text, JSON, SARIF and GitHub's workflow commands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from kernelopt import __version__
from kernelopt.commands.check import Checked
from kernelopt.jobs.plurals import counted
from kernelopt.lint.findings import Finding, Span
from kernelopt.lint.manual import describe
from kernelopt.lint.rules import RULES

NAMES = {each.code: each.name for each in RULES}


def _each(files: Sequence[Checked]) -> Iterator[tuple[str, Finding]]:
    return ((file.path, finding) for file in files for finding in file.findings)


def as_json(files: Sequence[Checked]) -> list[dict[str, Any]]:
    return [
        {
            "path": path,
            **asdict(finding.span),
            "code": finding.code,
            "name": NAMES[finding.code],
            "severity": finding.severity,
            "message": finding.message,
            "related": [{**asdict(each.span), "message": each.message} for each in finding.related],
            "fix": finding.fix and {"title": finding.fix.title, "safe": finding.fix.safe},
        }
        for path, finding in _each(files)
    ]


def as_lines(files: Sequence[Checked], with_notes: bool) -> Iterator[str]:
    for path, finding in _each(files):
        mark = " [*]" if finding.fix and finding.fix.safe else ""
        place = f"{path}:{finding.span.line}:{finding.span.column}"
        yield f"{place}: {finding.severity} {finding.code}{mark} {finding.message}"
        if with_notes:
            yield from (f"    {path}:{each.span.line}:{each.span.column}: {each.message}" for each in finding.related)
    yield summary(files)


def summary(files: Sequence[Checked]) -> str:
    counts = Counter(finding.severity for _, finding in _each(files))
    found = ", ".join(counted(counts[kind], kind) for kind in ("error", "warning", "hint") if counts[kind])
    parts = [f"{found or 'No findings'} in {counted(len(files), 'file')}."]
    if fixed := sum(file.fixed for file in files):
        parts.append(f"Fixed {fixed}.")
    if fixable := sum(bool(finding.fix and finding.fix.safe) for _, finding in _each(files)):
        parts.append(f"[*] --fix mends {fixable}.")
    return " ".join(parts)


def as_github(files: Sequence[Checked]) -> Iterator[str]:
    def escaped(text: str, also: str = "") -> str:
        return "".join(f"%{ord(each):02X}" if each in f"%\r\n{also}" else each for each in text)

    for path, finding in _each(files):
        span, level = finding.span, "notice" if finding.severity == "hint" else finding.severity
        fields = f"title={finding.code} {NAMES[finding.code]},file={escaped(path, ':,')}"
        fields += f",line={span.line},endLine={span.end_line}"
        if span.line == span.end_line:  # GitHub drops an annotation that has columns and several lines
            fields += f",col={span.column},endColumn={span.end_column}"
        yield f"::{level} {fields}::{escaped(finding.message)}"
    yield summary(files)


def as_sarif(files: Sequence[Checked]) -> dict[str, Any]:
    def level(severity: str) -> str:
        return "note" if severity == "hint" else severity

    rules = [
        {
            "id": each.code,
            "name": each.name,
            "shortDescription": {"text": each.summary},
            "help": {"text": each.details, "markdown": describe(each)},
            "defaultConfiguration": {"level": level(each.severity)},
        }
        for each in RULES
    ]
    results = [
        {
            "ruleId": finding.code,
            "level": level(finding.severity),
            "message": _message(finding.message),
            "locations": [_location(path, finding.span)],
            "relatedLocations": [
                {"id": number, "message": _message(each.message), **_location(path, each.span)}
                for number, each in enumerate(finding.related)
            ],
        }
        for path, finding in _each(files)
    ]
    tool = {"driver": {"name": "KernelOPT", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "columnKind": "unicodeCodePoints", "results": results}],
    }


def _message(text: str) -> dict[str, str]:
    """SARIF reads braces as placeholders, and `[a](b)` as a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _location(path: str, span: Span) -> dict[str, Any]:
    file = Path(path)
    uri = file.as_uri() if file.is_absolute() else quote_from_bytes(file.as_posix().encode(errors="surrogateescape"))
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
