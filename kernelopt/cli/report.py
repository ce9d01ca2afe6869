"""Results as text for people."""

import textwrap
from collections.abc import Iterator, Sequence

from kernelopt.analysis.bottleneck import bottlenecks
from kernelopt.analysis.counters import readings
from kernelopt.cli import evidence
from kernelopt.commands.doctor import Diagnosis
from kernelopt.commands.verify import Verification
from kernelopt.gates.verdict import Gate, Speed
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Profile
from kernelopt.search.result import Result
from kernelopt.store.index import RunSummary


def table(rows: Sequence[Sequence[str]], indent: str = "") -> Iterator[str]:
    """A last cell may have several lines, which stay in its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        start = indent + "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=False))
        for number, line in enumerate(last.split("\n")):
            yield ((" " * len(start) if number else start) + line).rstrip()


def _gates(gates: Sequence[Gate]) -> Iterator[str]:
    return table([(f"{number} {gate.name}", gate.status, gate.detail) for number, gate in enumerate(gates, 1)], "  ")


def _times(speed: Speed) -> list[tuple[str, str]]:
    return [
        ("GPU time", f"{speed.baseline_ms:.4f} → {speed.candidate_ms:.4f} ms"),
        ("launcher", f"{speed.baseline_launcher_ms:.4f} → {speed.candidate_launcher_ms:.4f} ms"),
    ]


def result(found: Result) -> Iterator[str]:
    if found.diff and not found.export:
        yield found.diff
    yield f"{found.target}: {found.headline}"
    rows = [("edit", found.steps)] if found.changes else []
    if found.timing:
        rows += _times(found.timing)
    elif found.baseline_ms:
        rows.append(("GPU time", f"{found.baseline_ms:.4f} ms"))
    if factors := found.factors:
        rows.append(("factors", f"{factors.kernels:.2f}x from kernels, {factors.plan:.2f}x from the dispatch plan"))
    if ceiling := found.ceiling:
        after = f" → {ceiling.after:.0%}" if ceiling.after else ""
        rows.append(("ceiling", f"{ceiling.before:.0%}{after} of {ceiling.name} (floor {ceiling.floor_ms:.4f} ms)"))
    counts = ", ".join(f"{count} {status}" for status, count in found.candidates.items()) or "no candidates"
    rows.append(("search", f"{counts} in {found.seconds:g} s" + f"; {found.reason}" * (found.outcome == "optimized")))
    if usage := found.usage:
        tokens = f"{usage.prompt_tokens:,} tokens sent and {usage.completion_tokens:,} received"
        rows.append(
            (
                "model",
                f"{counted(usage.replies, 'reply', 'replies')}; {'about ' * usage.estimated}{tokens}",
            )
        )
        turned_away = [f"{count} by the {name} gate" for name, count in found.rejections.items() if count]
        rows += [("turned away", ", ".join(turned_away))] * bool(turned_away)
    if found.requests:
        rows.append(("requests", found.requests + " (optional: they only yield lessons)" * (not found.waiting_for)))
    machine = found.machine
    rows.append(("run", f"{found.run} ({machine.gpu or 'no GPU'}, torch {machine.torch}, Triton {machine.triton})"))
    yield from table(rows, "  ")
    if found.diff or found.rejected:
        yield "gates"
        yield from _gates(found.gates)
        yield from _section("coverage", [*evidence.coverage(found.gates, found.terms), ("seed", str(found.seed))])
    for each in found.rejected:
        rows = [(f"{each.gate.name} gate", each.gate.detail), *evidence.rejection(each.gate, each.repeat)]
        yield from _section(f"turned away: {', '.join(each.changes)}", rows)


def verification(found: Verification) -> Iterator[str]:
    verdict = found.verdict
    yield "accept" if verdict.correct else "reject"
    yield from _gates(verdict.gates)
    yield from table(_times(verdict.speed), "  ") if verdict.speed else ()
    rows = [
        *evidence.listed("changed", found.changed),
        *evidence.coverage(verdict.gates, found.terms),
        *evidence.listed("note", found.notes),
    ]
    yield from _section("coverage", [*rows, ("seed", str(found.seed))])
    if not verdict.correct and (gate := verdict.obstacle):
        title = "counterexample" if gate.counterexample else "rejection"
        yield from _section(title, list(evidence.rejection(gate, found.repeat)))


def _section(title: str, rows: Sequence[evidence.Row]) -> Iterator[str]:
    yield title
    yield from table(rows, "  ")


def profile(found: Profile) -> Iterator[str]:
    for call in found.calls:
        yield f"inputs: {call.inputs}"
        rows = [("kernel", "time", "grid", "warps", "registers", "spills", "shared", "loads")]
        for launch in call.launches:
            if binary := launch.binary:
                time = f"{launch.time_ms:.4f} ms" if launch.time_ms else "not timed"
                sizes = (f"{binary.spill_bytes} B", f"{binary.shared_bytes} B", f"{binary.load_bits} bits")
                grid = "x".join(map(str, launch.grid))
                rows.append((launch.kernel, time, grid, str(binary.num_warps), str(binary.registers), *sizes))
        yield from table(rows, "  ")
        if call.time_ms:
            yield f"  whole call: {call.time_ms:.4f} ms on the GPU, {call.launcher_ms:.4f} ms in the launcher"
        if call.time_ms and call.floor_ms:
            rate = (
                f"{found.matmul_tflops or 0:.0f} TFLOP/s"
                if call.bound == "compute"
                else f"{found.copy_gb_per_s:.0f} GB/s"
            )
            yield f"  {call.bound}-bound, at {call.floor_ms / call.time_ms:.0%} of {call.ceiling} ({rate})"
        yield from (textwrap.indent(textwrap.fill(sentence, 80), "  ") for sentence in bottlenecks(call))
        for counters in call.counters:
            yield f"  counters of {counters.kernel}"
            yield from table([(label, textwrap.fill(text, 80)) for label, text in readings(call, counters)], "    ")
    if found.no_counters:
        yield f"No hardware counters: {found.no_counters}."
    yield f"on {found.machine.gpu}" if found.machine.gpu else "There is no GPU: these are the compiler's figures."


def runs(found: Sequence[RunSummary]) -> Iterator[str]:
    rows = [
        (run.run, run.target, run.outcome or "unfinished", f"{run.speedup:.2f}x" if run.speedup else "", run.gpu or "")
        for run in found
    ]
    return table([("run", "target", "outcome", "speed-up", "GPU"), *rows] if rows else [("No runs yet.",)])


def diagnosis(found: Diagnosis) -> Iterator[str]:
    rows = []
    for check in found.checks:
        rows += [(check.name, check.status, check.detail), *[("", "", f"→ {check.remedy}")] * bool(check.remedy)]
    yield from table(rows)
    if not found.ready:
        yield "KernelOPT cannot run kernels until the missing libraries are installed."
