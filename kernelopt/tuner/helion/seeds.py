"""Where Helion's search starts. Its random configs are mostly slow, to compile too, and a short budget has few."""

import json
from collections.abc import Iterator
from typing import Any

MOST_SEEDS = 16  # half of the first batch, so that Helion's own seeds keep their places
MOST_WARPS = 32
FOR_EACH_ENTRY = {"load_eviction_policies": "first", "indexing": "tensor_descriptor", "l2_groupings": 8}


def near(config: str) -> tuple[str, ...]:
    """Configs that are one step from it. Helion turns away any that the kernel cannot have."""
    keywords = json.loads(config)
    found = (json.dumps(keywords | step, sort_keys=True) for step in _steps(keywords))
    return tuple(dict.fromkeys(found))[:MOST_SEEDS]


def _steps(keywords: dict[str, Any]) -> Iterator[dict[str, Any]]:
    warps, stages = keywords.get("num_warps") or 4, keywords.get("num_stages") or 1
    yield from ({"num_warps": each} for each in (warps // 4, warps // 2, warps * 2) if 1 <= each <= MOST_WARPS)
    yield from ({"num_stages": each} for each in (stages - 1, stages + 1) if stages > 1)
    for key, value in FOR_EACH_ENTRY.items():
        if isinstance(entries := keywords.get(key), list):
            yield {key: [value] * len(entries)}
    if (orders := keywords.get("loop_orders")) and all(isinstance(order, list) for order in orders):
        yield {"loop_orders": [order[::-1] for order in orders]}
    blocks = _flat(keywords.get("block_sizes"))
    for with_warps in (False, True):
        for axis, size in enumerate(blocks):
            for other, other_warps in ((size // 2, max(warps // 2, 1)), (size * 2, min(warps * 2, MOST_WARPS))):
                resized: dict[str, Any] = {"block_sizes": [*blocks[:axis], other, *blocks[axis + 1 :]]}
                yield from [resized | {"num_warps": other_warps} if with_warps else resized] * bool(other)


def _flat(sizes: object) -> list[int]:
    """Helion also takes a lone number, and nested lists."""
    if isinstance(sizes, list):
        return [size for each in sizes for size in _flat(each)]
    return [sizes] if isinstance(sizes, int) else []
