"""The result file as the Markdown of docs/benchmarks.md."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.items import ITEMS

HEADER = (
    "Kernel",
    "Original",
    "Autotuned grid",
    "torch.compile",
    "KernelOPT",
    "Floor",
    "vs original",
    "vs grid",
    "Of ceiling",
    "Run",
    "Edit",
)


def _row(name: str, entry: dict[str, Any]) -> tuple[str, ...]:
    ms, run = entry["ms"], entry["run"]
    return (
        name,
        *(f"{ms[version]:.4f}" for version in ("original", "autotune", "torch_compile", "kernelopt", "floor")),
        *(f"{ms[version] / ms['kernelopt']:.2f}x" for version in ("original", "autotune")),
        f"{ms['floor'] / ms['kernelopt']:.0%}" + " (compute)" * (entry["bound"] == "compute"),
        f"{entry['wall_s']:.0f} s",
        ", ".join(run["changes"]) or run["outcome"],
    )


def tables(results: dict[str, Any]) -> Iterator[str]:
    for group in dict.fromkeys(item.group for item in ITEMS):
        entries = {item.name: results[item.key] for item in ITEMS if item.group == group and item.key in results}
        if not entries:
            continue
        rows = [HEADER, ("---",) * len(HEADER), *(_row(name, entry) for name, entry in entries.items())]
        means = [
            statistics.geometric_mean(entry["ms"][version] / entry["ms"]["kernelopt"] for entry in entries.values())
            for version in ("original", "autotune", "torch_compile")
        ]
        yield f"### {group.capitalize()}\n"
        yield from (f"| {' | '.join(row)} |" for row in rows)
        yield (
            ""
            if len(entries) == 1
            else "\nGeometric means: {:.2f}x the original, {:.2f}x the grid, {:.2f}x torch.compile.\n".format(*means)
        )
