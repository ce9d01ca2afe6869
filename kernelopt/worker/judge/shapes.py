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
    values: str | None = None


def elements(shapes: Shapes, sizes: Sizes) -> int:
    return max((math.prod(sizes.get(size, size) for size in shape) for shape in shapes), default=0)


def _last_axes(shapes: Shapes) -> set[int]:
    return {shape[-1] for shape in shapes if shape}


def shrunk(shapes: Shapes, cap: int, row_cap: int, fixed: set[int]) -> Sizes:
    """Last axes have a cap of their own, since one of 128 may be a head dimension that the kernel requires."""
    sizes = {size for shape in shapes for size in shape} - fixed
    return {size: limit for size in sizes if size > (limit := row_cap if size in _last_axes(shapes) else cap)}


def ragged(size: int) -> int:
    """Odd, and a little smaller."""
    return 3 if size <= 2 else (size - size // 16 - 2) | 1 if size > 3 else 5


def larger(size: int) -> int:
    """Past the next power of two, and as aligned as before."""
    return 2 * size + (16 if size % 16 == 0 else 1)


def quarters(size: int) -> list[int]:
    return [size >> shift for shift in range(0, size.bit_length(), 2) if not shift or size >> shift >= 4]


def variations(shapes: Shapes, others: Sizes, fixed: set[int]) -> Iterator[Variation]:
    """One size changes at a time, since a kernel may take any number of rows and only some widths."""
    # What was tuned may hold only at the workload's width, so a ragged number of rows is first tried at that width.
    width = max(shapes, key=math.prod, default=())[-1:]
    at_width = {size: small for size, small in others.items() if size not in width}
    for size in sorted({size for shape in shapes for size in shape if size > 1} - fixed):
        contexts = [others] if size in width or at_width == others else [at_width, others]
        yield Variation("ragged", size, [each | {size: ragged(step)} for each in contexts for step in quarters(size)])
        yield Variation("larger", size, [others | {size: larger(step)} for step in quarters(size)])
        yield Variation("size 1", size, [others | {size: 1}])
