"""The results of one machine, as Markdown. Every figure but the times is a speed-up over default torch.compile."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.kernelbench.problems import order
from kernelopt.jobs.plurals import counted

COLUMNS = ("Eager", "max-autotune", "Inductor's best", "KernelOPT", "Its kernels alone")


def speedups(entry: dict[str, Any]) -> list[float | None]:
    """None where nothing is known. A search or a setting that failed leaves the default, so it counts as 1."""
    theirs = entry.get("comparators", {}).get("speedups")
    settings = [each for name, each in theirs.items() if name != "eager"] if theirs else []
    rivals = [theirs["eager"], theirs.get("max-autotune", 1.0), max([1.0, *settings])] if theirs else [None] * 3
    return [*rivals, *(entry[step].get("measured", 1.0) if step in entry else None for step in ("ours", "kernels"))]


def _row(*cells: object) -> str:
    return (
        "| "
        + " | ".join("" if each is None else f"{each:.2f}" if isinstance(each, float) else str(each) for each in cells)
        + " |"
    )


def table(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    yield _row("Problem", "Default, ms", *COLUMNS, "Run, s")
    yield _row(*["---"] * (len(COLUMNS) + 3))
    for level in "123":
        chosen = {key: results[key] for key in sorted(results, key=order) if key.startswith(level)}
        for key, entry in chosen.items():
            ours = entry.get("ours", {})
            time_ms = entry.get("comparators", {}).get("default_ms") or ours.get("baseline_ms")
            yield _row(
                key,
                time_ms and f"{time_ms:.3f}",
                *speedups(entry),
                round(ours["seconds"]) if "seconds" in ours else None,
            )
        columns = zip(*map(speedups, chosen.values()), strict=True)
        means = [None if None in column else statistics.geometric_mean(column) for column in columns]
        if chosen:
            yield _row(f"**Level {level}**, {counted(len(chosen), 'problem')}", None, *means, None)
    if seconds := [each["ours"]["seconds"] for each in results.values() if "seconds" in each.get("ours", {})]:
        yield f"\nThe median run takes {statistics.median(seconds):.0f} s."
    for key, entry in results.items():
        if "measured" in (agents := entry.get("agents", {})):
            yield f"- {key}, with the agents: {agents['measured']:.2f} ({', '.join(agents['changes'])})"
        errors = {step: found["error"] for step, found in entry.items() if "error" in found}
        for step, error in (errors | entry.get("comparators", {}).get("failures", {})).items():
            yield f"- {key}, {step}: {error.strip().splitlines()[-1][:200]}"
