"""A model's profile, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from kernelopt.analysis import dispatch
from kernelopt.cli.report import table
from kernelopt.gates.evidence import line_ranges
from kernelopt.jobs.model import Capture, Step
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Profile

MOST_ROWS = 40


def _numbered(capture: Capture) -> list[tuple[str, Step]]:
    """Numbered as an export's launchers are."""
    return [
        (f"{graph_number}.{number}" if capture.graphs[1:] else str(number), step)
        for graph_number, graph in enumerate(capture.graphs, 1)
        for number, step in enumerate(graph.steps, 1)
    ]


def document(capture: Capture) -> dict[str, Any]:
    steps = [
        {"step": number}
        | {name: getattr(step, name) for name in ("kind", "name", "count", "time_ms", "floor_ms", "lines")}
        for number, step in _numbered(capture)
    ]
    kernels = [
        {"name": step.name, "time_ms": step.time_ms, "registers": step.registers, "spill_bytes": step.spill_bytes}
        for step in capture.steps
        if step.kind == "kernel"
    ]
    return {"steps": steps, "kernels": kernels, "shares": dispatch.shares(capture)}


def text(profile: Profile, capture: Capture) -> Iterator[str]:
    yield f"inputs: {profile.calls[0].inputs}"
    steps = _numbered(capture)
    least_ms = sorted((step.time_ms for _, step in steps), reverse=True)[:MOST_ROWS][-1:]
    shown = [(number, step) for number, step in steps if step.time_ms >= least_ms[0]]
    rows = [
        (
            number,
            step.name + f" ({step.count} times)" * (step.count > 1),
            step.library if step.kind == "library" else "generated" if step.kind == "kernel" else "PyTorch",
            f"{step.time_ms:.4f} ms",
            f"{step.floor_ms:.4f} ms" if step.floor_ms else "",
            line_ranges(step.lines),
        )
        for number, step in shown
    ]
    yield from table([("step", "name", "kind", "time", "floor", "lines"), *rows], "  ") if rows else ()
    if hidden := len(steps) - len(shown):
        yield f"  and {counted(hidden, 'shorter step')}, which --format json has"
    replayed = f"; {capture.replayed_ms:.4f} ms with CUDA graphs" if capture.replayed_ms else ""
    busy_ms = min(capture.busy_ms, capture.time_ms)
    yield f"  whole call: {capture.time_ms:.4f} ms, of which the GPU works for {busy_ms:.4f}{replayed}"
    reason = dispatch.nothing_to_gain(capture)
    yield f"  Nothing to gain: {reason}." if reason else f"  {dispatch.summary(capture)}."
    yield f"on {profile.machine.gpu}"
