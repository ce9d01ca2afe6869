"""Results in the words that the editor shows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from kernelopt.analysis import bottleneck, dispatch
from kernelopt.cli import models, report
from kernelopt.commands.optimize import Optimization
from kernelopt.commands.verify import Verification
from kernelopt.gates.evidence import concessions, hint, unverified_lines
from kernelopt.gates.verdict import Gate
from kernelopt.jobs.model import Capture
from kernelopt.jobs.records import Files, Profile
from kernelopt.search.result import Result
from kernelopt.source.encoding import decode_source
from kernelopt.source.merge import moved_lines
from kernelopt.store.notebook import Entry, Export, GateRow, Note, Winner
from kernelopt.targets.load import regions_in
from kernelopt.targets.version import Version, relative
from kernelopt_server.plain_text import plain


def of_profile(kernel: str, version: Version, profile: Profile) -> Entry:
    if capture := profile.capture:
        description = "\n".join(models.text(profile, capture))
        return Entry("profile", kernel, version, (), _label(profile), description, capture=_times_only(capture))
    description = "\n".join(report.profile(profile))
    label, has_counters = bottleneck.summary(profile), any(call.counters for call in profile.calls)
    return Entry("profile", kernel, version, label=label, description=description, has_counters=has_counters)


def _times_only(capture: Capture) -> Capture:
    """A large model's buffers and kernels would fill the notebook, which is written at each save."""
    graphs = (
        replace(graph, steps=tuple(replace(step, arguments=(), nodes=()) for step in graph.steps), kernels={}, kept=())
        for graph in capture.graphs
    )
    return replace(capture, graphs=tuple(graphs))


def _label(profile: Profile, time_ms: float | None = None) -> str:
    if not (capture := profile.capture):
        return bottleneck.summary(profile, time_ms)
    where, share = next(iter(dispatch.shares(capture).items()))
    return f"{time_ms or capture.time_ms:.3g} ms, {share:.0%} in {where}"


def profile_message(name: str, profile: Profile) -> str:
    if not (capture := profile.capture):
        return f"{name}: {bottleneck.summary(profile)}. Hover over its name for more."
    reason = dispatch.nothing_to_gain(capture)
    verdict = f"Nothing to gain: {reason}" if reason else dispatch.summary(capture)
    return f"{name}: {capture.time_ms:.3g} ms. {verdict}. Hover over its name or its lines for more."


def of_search(
    kernel: str,
    version: Version,
    root: Path,
    done: Optimization,
    warnings: Sequence[str] = (),
    export: Export | None = None,
) -> Entry:
    """`export` is where a model's result goes."""
    result, label = done.result, _label(done.profile, done.result.baseline_ms)
    remarks, placed = list(_remarks(result, warnings, export)), []
    unsaid = (each for each in remarks if each.removeprefix("Warning: ") not in result.headline)
    lines = ["; ".join([headline(result), *concessions(result.terms)]), *unsaid]
    # A failed gate is the candidate's fault and not the user's, so it is no warning on their code.
    for number, gate in enumerate(result.gates if result.diff or result.rejected else (), 1):
        repeat = next((each.repeat for each in result.rejected[:1] if each.gate == gate), None)
        if not export and (line := _shared_line(version, done, gate)):
            placed.append(Note(gate.name, _gate_text(number, gate, repeat), line=line))
            lines.append(gate_line(number, gate))
        else:
            lines.append(_gate_text(number, gate, repeat))
    notes = (Note(result.outcome, "\n".join(lines)), *placed)
    if result.outcome == "waiting":
        return Entry("result", kernel, version, notes, f"{label}; the search is waiting to be resumed")
    if not result.files:
        return Entry("result", kernel, version, notes, f"{label}; nothing faster was found")
    if export:
        return Entry("result", kernel, version, notes, label, winner=_exported(export, root, done, remarks))
    version = version.with_texts(_changed_texts(done, root, done.target.subject.files))
    return Entry("result", kernel, version, notes, label, winner=_winner(kernel, version, root, done, remarks))


def _changed_texts(done: Optimization, root: Path, files: Files) -> dict[str, str]:
    """The files that the winner changes, as `files` has them."""
    origins, blobs = done.target.snapshot.origins, done.target.blobs
    return {relative(root, origins[path]): decode_source(blobs[files[path]], path) for path in done.result.files}


def headline(result: Result) -> str:
    if result.outcome != "waiting":
        return result.headline
    resume = f"kernelopt resume {result.run}"
    if "replies" in result.waiting_for:
        return f"{result.headline}. Have {result.requests} answered, then run `{resume} --replies FILE`"
    return f"{result.headline}. Run `{resume}` there"


def _remarks(result: Result, warnings: Sequence[str], export: Export | None) -> Iterator[str]:
    """A message goes by in seconds, and a search with agents takes minutes, so warnings stay with the result."""
    yield from (f"Warning: {each}" for each in warnings)
    if export and result.files:
        yield f"Once it is applied, {how_to_use(export)}"
    if factors := result.factors:
        yield f"{factors.kernels:.2f}x comes from kernels, and {factors.plan:.2f}x from the dispatch plan"
    if (usage := result.usage) and usage.replies:
        replies = f"{usage.replies} {'reply' if usage.replies == 1 else 'replies'}"
        parts = f"{usage.prompt_tokens:,} sent, {usage.completion_tokens:,} received"
        yield f"The agents used {'about ' * usage.estimated}{usage.tokens:,} tokens for {replies} ({parts})"
    if usage and result.outcome == "optimized" and result.reason not in warnings:
        yield f"Why the search ended: {result.reason}"


def _winner(kernel: str, version: Version, root: Path, done: Optimization, remarks: Sequence[str]) -> Winner:
    result, timing = done.result, done.result.timing
    what = f"{timing.speedup:.2f}x faster kernel" if timing else "unmeasured suggestion"
    after = bottleneck.summary(done.profile, timing.candidate_ms) if timing else "unmeasured suggestion applied"
    gates = tuple(GateRow(gate.name, gate.status, gate.detail) for gate in result.gates)
    texts, title = _changed_texts(done, root, result.files), plain(f"{what}: {', '.join(result.changes)}")
    summary = (*concessions(result.terms), *remarks, *[f"Changes: {result.steps}"] * result.by_agents)
    return Winner(result.run, texts, title, summary, after, gates, successors(kernel, version, texts))


def _exported(export: Export, root: Path, done: Optimization, remarks: Sequence[str]) -> Winner:
    result, timing, name = done.result, done.result.timing, PurePosixPath(export.path).name
    what = f"{timing.speedup:.2f}x faster model" if timing else "unmeasured suggestion"
    after = f"{timing.candidate_ms:.3g} ms, {timing.speedup:.2f}x faster," if timing else what
    gates = tuple(GateRow(gate.name, gate.status, gate.detail) for gate in result.gates)
    texts, title = (
        _changed_texts(done, root, result.files),
        f"{what}: {'replace' if export.earlier else 'create'} {name}",
    )
    summary = (*concessions(result.terms), *remarks, f"Changes: {result.steps}")
    return Winner(result.run, texts, plain(title), summary, plain(f"{after} with {name}"), gates, export=export)


def how_to_use(export: Export) -> str:
    return f"use it in place of torch.compile: from {export.module} import optimize; model = optimize(model.eval())"


def successors(kernel: str, version: Version, texts: dict[str, str]) -> tuple[str, ...]:
    """The kernels that do its work after the edit: itself, unless it is launched no more, and new ones."""
    others = {region.name for region in regions_in(version.text)} - {kernel}
    edited = version.with_texts(texts)
    in_use = edited.in_use_for(kernel, version) - others
    return tuple(region.name for region in regions_in(edited.text) if region.name in in_use)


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
