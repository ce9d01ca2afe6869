"""The result file as the Markdown of docs/benchmarks.md."""

from collections.abc import Iterator
from typing import Any

HEADER = (
    *("Kernel", "Original", "Tuner alone", "With agents", "Floor", "Over the tuner"),
    *("Plans", "Attempts", "Turned away by gates 1-4", "Tokens sent", "Received"),
)


def table(results: dict[str, Any]) -> Iterator[str]:
    rows = [HEADER, ("---",) * len(HEADER), *(_row(name, entry) for name, entry in results.items())]
    return (f"| {' | '.join(row)} |" for row in rows if results)


def _row(name: str, entry: dict[str, Any]) -> tuple[str, ...]:
    ms = entry["ms"]
    return (
        name,
        *(f"{ms[version]:.4f}" if ms[version] else "" for version in ("original", "tuner", "agents", "floor")),
        f"{ms['tuner'] / ms['agents']:.2f}x",
        *(str(entry[count]) for count in ("plans", "attempts")),
        " / ".join(map(str, entry["rejections"].values())),
        *(f"{entry['usage'][count]:,}" for count in ("prompt_tokens", "completion_tokens")),
    )
