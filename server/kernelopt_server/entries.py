"""Results in the words that the editor shows."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from kernelopt.analysis import bottleneck
from kernelopt.cli import report
from kernelopt.commands.optimize import Optimization
from kernelopt.commands.verify import Verification
from kernelopt.gates.evidence import concessions, hint, unverified_lines
from kernelopt.gates.verdict import Gate
from kernelopt.jobs.records import Profile
from kernelopt.source.encoding import decode_source
from kernelopt.source.merge import moved_lines
from kernelopt.store.notebook import Entry, GateRow, Note, Winner
from kernelopt.targets.version import Version


def of_profile(kernel: str, version: Version, profile: Profile) -> Entry:
    description = "\n".join(report.profile(profile))
    return Entry("profile", kernel, version, label=bottleneck.summary(profile), description=description)


def of_search(kernel: str, version: Version, done: Optimization) -> Entry:
    result, label = done.result, bottleneck.summary(done.profile, done.result.baseline_ms)
    lines, placed = ["; ".join([result.headline, *concessions(result.terms)])], []
    # A failed gate is the candidate's fault and not the user's, so it is no warning on their code.
    for number, gate in enumerate(result.gates if result.diff or result.rejected else (), 1):
        repeat = next((each.repeat for each in result.rejected[:1] if each.gate == gate), None)
        if line := _shared_line(version, done, gate):
            placed.append(Note(gate.name, _gate_text(number, gate, repeat), line=line))
        lines.append(gate_line(number, gate) if line else _gate_text(number, gate, repeat))
    notes = [Note(result.outcome, "\n".join(lines)), *placed]
    if not result.files:
        return Entry("result", kernel, version, tuple(notes), f"{label}; nothing faster was found")
    timing = result.timing
    what = f"{timing.speedup:.2f}x faster kernel" if timing else "unmeasured suggestion"
    after = bottleneck.summary(done.profile, timing.candidate_ms) if timing else "unmeasured suggestion applied"
    gates = tuple(GateRow(gate.name, gate.status, gate.detail) for gate in result.gates)
    text, title = decode_source(done.content, "the result"), f"{what}: {', '.join(result.changes)}"
    winner = Winner(result.run, text, title, tuple(concessions(result.terms)), after, gates)
    return Entry("result", kernel, version, tuple(notes), label, winner=winner)


def of_verification(kernel: str, version: Version, found: Verification, is_own: Callable[[str], bool]) -> Entry:
    """`is_own` tells the kernel's file among the paths that the result names."""
    verdict, commit = found.verdict, f"commit {found.against or '':.7}"  # by name, since it will not stay the last
    speed = f", at {verdict.speed.speedup:.2f}x its speed" if verdict.speed else ""
    label = f"same results as {commit}{speed}" if verdict.correct else f"rejected against {commit}"
    if verdict.correct or (gate := verdict.obstacle) is None:
        lines = [_gate_text(number, each, None) for number, each in enumerate(verdict.gates, 1)]
        note = Note("accept", "\n".join([label, *lines]))
    else:
        example, text = gate.counterexample, _gate_text(verdict.gates.index(gate) + 1, gate, found.repeat)
        line = example.line if example and example.path and is_own(example.path) else None
        note = Note(gate.name, text, "error", line)
    return Entry("verdict", kernel, version, (note,), label)


def of_failure(kernel: str, version: Version, message: str) -> Entry:
    """On the line that the message names, as that of a compiler's error does."""
    place = re.search(rf"(?:^|[ /]){re.escape(PurePosixPath(version.file).name)}:(\d+): ", message)
    return Entry("failure", kernel, version, (Note("not-run", message, "warning", int(place[1]) if place else None),))


def gate_line(number: int, gate: Gate | GateRow) -> str:
    return f"Gate {number}, {gate.name}: {gate.status}. {gate.detail}"


def _gate_text(number: int, gate: Gate, repeat: str | None) -> str:
    lines = [gate_line(number, gate)]
    if coverage := gate.coverage:
        lists = {
            "Not covered": coverage.not_covered,
            "Unverified": unverified_lines(coverage.unverified),
            "Faults in the baseline": coverage.baseline_faults,
        }
        lines += [f"{label}: {'; '.join(entries)}" for label, entries in lists.items() if entries]
    more = {"Hint": hint(gate), "Repeat": repeat}
    return "\n".join(lines + [f"{label}: {text}" for label, text in more.items() if text])


def _shared_line(version: Version, done: Optimization, gate: Gate) -> int | None:
    """A counterexample's line is the candidate's, so it means something here only if the edit left it as it is."""
    result, example = done.result, gate.counterexample
    content = result.rejected[0].files.get(done.target.subject.path) if result.rejected else None
    if not (example and example.line and example.path and content and example.path.endswith(content)):
        return None
    line = moved_lines(decode_source(done.target.blobs[content], "the candidate"), version.text).get(example.line - 1)
    return None if line is None else line + 1
