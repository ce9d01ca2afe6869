"""Other sizes for a call: small enough for the interpreter, ragged, larger, and 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

Shapes = list[tuple[int, ...]]
Sizes = dict[int, int]
RAGGED, LARGER, FAR, WHOLE, SINGLE = "ragged", "larger", "far larger", "a power of two", "size 1"
PAST = "one past a power of two"  # and so one past a multiple of any tile
FAR_SIZES = (4112, 1040, 272, 80)  # for a small workload, which a fixed block of an everyday size would still hold
# A kernel that needs multiples of its tile gets an odd multiple of it. Grain 0 stands for powers of two alone.
GRAINS = (1, 4, 16, 32, 64, 128, 256, 0)
SMALL_FACTOR = 4


@dataclass(frozen=True)
class Tie:
    """A size that follows from another: `size` is `factor` times the other, plus `offset`."""

    size: int
    factor: int
    offset: int


def elements(shapes: Shapes, sizes: Sizes) -> int:
    return max((math.prod(sizes.get(size, size) for size in shape) for shape in shapes), default=0)


def distinct(shapes: Shapes) -> set[int]:
    return {size for shape in shapes for size in shape if size > 1}


def last_axes(shapes: Shapes) -> set[int]:
    """A vector with an entry for each row of another tensor, such as its labels, does not make the rows one."""
    leading = {size for shape in shapes for size in shape[:-1]}
    return {shape[-1] for shape in shapes if len(shape) > 1 or (shape and shape[0] not in leading)}


def shrunk(shapes: Shapes, cap: int, row_cap: int, fixed: set[int]) -> Sizes:
    """Last axes have a cap of their own, since one of 128 may be a head dimension that the kernel requires.

    A last axis that is twice another, or one longer than any axis, stays so: the kernel may count on it.
    """
    lasts = last_axes(shapes)
    sizes: Sizes = {}
    for size in sorted(distinct(shapes) - fixed):
        wanted = min(size, row_cap if size in lasts else cap)
        for other in sorted(distinct(shapes)):
            if size == other + 1:
                wanted = sizes.get(other, other) + 1
            elif {size, other} <= lasts and size % other == 0 and 1 < size // other <= SMALL_FACTOR:
                wanted = sizes.get(other, other) * (size // other)
        sizes |= {size: wanted} if wanted != size else {}
    return sizes


def ties(size: int, others: set[int]) -> Iterator[Tie]:
    """The ways in which a larger size of the call could follow from this one."""
    for other in sorted(others):
        factor, rest = divmod(other, size)
        if other == size + 1:
            yield Tie(other, 1, 1)
        elif factor > 1 and not rest and (factor <= 2 * SMALL_FACTOR or factor in others | {size}):
            yield Tie(other, factor, 0)


def quarters(size: int) -> list[int]:
    return [size >> shift for shift in range(0, size.bit_length(), 2) if not shift or size >> shift >= 4]


def varied(kind: str, size: int, grain: int) -> int:
    """0 where there is no such size."""
    if kind in (SINGLE, WHOLE):
        return 1 if kind == SINGLE else 1 << (size - 1).bit_length()
    if kind == PAST:
        return (1 << size.bit_length() - 1 - (size.bit_count() == 1)) + 1
    if grain == 0:
        return size // 2 if kind == RAGGED else 2 * size
    if kind == LARGER:  # past the next power of two; at grain 1, as aligned as before
        return 2 * size + (16 if size % 16 == 0 else 1) if grain == 1 else (2 * size // grain + 1 | 1) * grain
    if grain == 1:
        return 3 if size <= 2 else (size - size // 16 - 2) | 1 if size > 3 else 5
    return max(((size - size // 16 - 1) // grain - 1 | 1) * grain, 0)


def ladders(kind: str, size: int, contexts: list[Sizes], is_width: bool, tie: Tie | None) -> Iterator[list[Sizes]]:
    """For each grain, ever smaller ways to vary one size. `contexts` say what the other sizes are, the largest first.

    A width stays as long as it can. Any other size gives way first, since what was tuned may hold only at one width.
    """
    grains = [grain for grain in GRAINS if not grain or size % grain == 0] if kind in (RAGGED, LARGER) else [1]
    for grain in grains:
        if kind == FAR:
            steps = [new for new in FAR_SIZES if new > 4 * size]
        else:
            steps = [
                new
                for new in dict.fromkeys(varied(kind, step, grain) for step in quarters(size))
                if new not in (0, size)
            ]
        pairs = [(context, new) for context in contexts for new in steps]
        pairs.sort(key=lambda pair: steps.index(pair[1]) if is_width else 0)
        if pairs:
            yield [
                context | {size: new} | ({tie.size: new * tie.factor + tie.offset} if tie else {})
                for context, new in pairs
            ]
