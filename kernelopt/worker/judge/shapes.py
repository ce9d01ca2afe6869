"""Other shapes for a call: small enough for the interpreter, ragged, larger, and of size 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

Shapes = list[tuple[int, ...]]
Sizes = dict[int, int]


@dataclass(frozen=True)
class Variation:
    kind: str
    size: int
    # Ever smaller ways to make it. The first that is affordable is used.
    attempts: list[Sizes]


def elements(shapes: Shapes, sizes: Sizes) -> int:
    return max((math.prod(sizes.get(size, size) for size in shape) for shape in shapes), default=0)


def shrunk(shapes: Shapes, cap: int, row_cap: int, fixed: set[int]) -> Sizes:
    """Last axes have a cap of their own, since one of 128 may be a head dimension that the kernel requires."""
    rows = {shape[-1] for shape in shapes if shape}
    sizes = {size for shape in shapes for size in shape} - fixed
    return {size: limit for size in sizes if size > (limit := row_cap if size in rows else cap)}


def ragged(size: int) -> int:
    """Odd, and a little smaller."""
    return 3 if size <= 2 else (size - size // 16 - 2) | 1 if size > 3 else 5


def larger(size: int) -> int:
    """Past the next power of two, and as aligned as before."""
    return 2 * size + (16 if size % 16 == 0 else 1)


def variations(shapes: Shapes, others: Sizes, fixed: set[int]) -> Iterator[Variation]:
    """One size changes at a time, since a kernel may take any number of rows and only some widths."""
    for size in sorted({size for shape in shapes for size in shape if size > 1} - fixed):
        steps = [size >> shift for shift in range(0, size.bit_length(), 2) if not shift or size >> shift >= 4]
        for kind, change in (("ragged", ragged), ("larger", larger)):
            yield Variation(kind, size, [others | {size: change(step)} for step in steps])
        yield Variation("size 1", size, [others | {size: 1}])
