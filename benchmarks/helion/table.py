"""The result file as Markdown."""

from collections.abc import Iterator
from typing import Any

HEADER = (
    *("Kernel", "Default, ms", "Helion's autotuner", "KernelOPT", "Over the default", "Over the autotuner"),
    *("Seconds given to Helion", "Taken by it", "Ours, with the gates"),
)


def table(results: dict[str, Any]) -> Iterator[str]:
    rows = [HEADER, ("---",) * len(HEADER), *(_row(name, entry) for name, entry in results.items())]
    return (f"| {' | '.join(row)} |" for row in rows if results)


def _row(name: str, entry: dict[str, Any]) -> tuple[str, ...]:
    if "error" in entry:
        return (name, "failed", *[""] * (len(HEADER) - 2))
    ms = entry["ms"]
    return (
        name + " (`--quick`)" * (entry["helion"].get("effort") == "quick"),
        *(f"{ms[version]:.4f}" if version in ms else "no config" for version in ("default", "helion", "kernelopt")),
        *(f"{ms[rival] / ms['kernelopt']:.2f}x" if rival in ms else "" for rival in ("default", "helion")),
        *(
            f"{seconds:.0f}"
            for seconds in (entry["given_s"], entry["helion"]["seconds"], entry["kernelopt"]["seconds"])
        ),
    )
