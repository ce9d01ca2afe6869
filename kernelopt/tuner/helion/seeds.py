"""Where Helion's search starts. Its random configs are mostly slow, to compile too, and a short budget has few."""

import json
from collections.abc import Iterator
from typing import Any

MOST_WARPS = 32
L2_GROUP = 8


def near(config: str) -> tuple[str, ...]:
    """The config, and those that are one step from it. Helion turns away any that the kernel cannot have."""
    keywords = json.loads(config)
    return tuple(dict.fromkeys(json.dumps(keywords | step, sort_keys=True) for step in ({}, *_steps(keywords))))


def _steps(keywords: dict[str, Any]) -> Iterator[dict[str, Any]]:
    warps, blocks, stages = keywords.get("num_warps", 4), keywords.get("block_sizes", []), keywords.get("num_stages", 1)
    yield from ({"num_warps": each} for each in (warps // 4, warps // 2, warps * 2) if 1 <= each <= MOST_WARPS)
    for axis, size in enumerate(blocks):
        for other, other_warps in ((size // 2, max(warps // 2, 1)), (size * 2, min(warps * 2, MOST_WARPS))):
            resized = {"block_sizes": [*blocks[:axis], other, *blocks[axis + 1 :]]}
            yield from (resized, resized | {"num_warps": other_warps}) if other else ()
    yield from ({"num_stages": each} for each in (stages - 1, stages + 1) if stages > 1)
    for key, value in (
        ("load_eviction_policies", "first"),
        ("indexing", "tensor_descriptor"),
        ("l2_groupings", L2_GROUP),
    ):
        if isinstance(entries := keywords.get(key), list):
            yield {key: [value] * len(entries)}
    if orders := keywords.get("loop_orders"):
        yield {"loop_orders": [order[::-1] for order in orders]}
