"""Which version of Triton has which function, with which keywords. benchmarks/lint/triton_names.py writes the table."""

import functools
import json
from pathlib import Path

TABLE = Path(__file__).with_name("triton_names.json")


@functools.cache
def api_table() -> dict[str, dict[str, str | None]]:
    """By name ("tl.load", "tl.math.exp", "tensor.sum"), then by version: its keywords, if they are known."""
    return {
        name: {version: keywords for versions, keywords in grouped.items() for version in versions.split()}
        for name, grouped in json.loads(TABLE.read_text("utf-8")).items()
    }


def known_versions() -> list[str]:
    return sorted(api_table()["tl.load"], key=lambda version: [int(part) for part in version.split(".")])
