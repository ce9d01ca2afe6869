"""How a kernel's programs step through the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelopt.lint.analysis.indexing import Access, Algebra, Atom, Bound, Polynomial, added, factor_of, multiplied
from kernelopt.lint.analysis.values import Value, number, sources

MAX_TILES = 6
ORIGINS = ("tl.program_id", "tl.load", "counter", "carried")


@dataclass(frozen=True)
class Tile:
    """`program_id(axis) * step + lane`, in an address or a mask."""

    axis: int
    lane: Atom
    index: Polynomial
    step: Polynomial
    bound: Bound | None  # if a mask limits it
    is_direct: bool = True  # false where the block's number is computed from the program id, as `pid // across`

    @property
    def sizes(self) -> list[Value]:
        """What the step is made of."""
        return [atom.value for term in self.step for atom in term]


def program_axis(value: Value) -> int | None:
    axis = number(value.args[0]) if value.op == "tl.program_id" and value.args else None
    return axis if isinstance(axis, int) else None


def tiles_in(bounds: Sequence[Bound], accesses: Sequence[Access], algebra: Algebra) -> list[Tile]:
    """At most one direct one for each axis of the grid."""
    tiles: dict[object, Tile] = {}
    for tile in (*_masked_tiles(bounds), *_unmasked_tiles(accesses, algebra)):
        tiles.setdefault(tile.axis if tile.is_direct or not tile.bound else tile.bound.identity, tile)
    return list(tiles.values())[:MAX_TILES]


def _masked_tiles(bounds: Sequence[Bound]) -> Iterator[Tile]:
    for bound in (each for each in bounds if len(each.index) > 1 and () not in each.index):
        atoms = (atom for term in bound.index for atom in term if len(term) == 1 or atom.value.op != "param")
        moving = [atom for atom in atoms if not (atom.is_lane or atom.value.static)]
        if len(moving) != 1:
            yield from _grouped(bound)
            continue
        block = moving[0].value
        origins = (each for each in sources(block) if each.op in ORIGINS)
        axes = {program_axis(each) for each in origins} if block.op in ("tl.program_id", "//", "%") else set()
        if len(axes) == 1 and (axis := axes.pop()) is not None:
            step = factor_of(bound.index, moving[0])
            yield Tile(axis, bound.lane, bound.index, step, bound, is_direct=block.op == "tl.program_id")


def _grouped(bound: Bound) -> Iterator[Tile]:
    """`(first + pid % group) * BLOCK + lane`, as a matrix product orders its tiles."""
    size = bound.lane.value.args[-1]
    starts = [term for term in bound.index if term != (bound.lane,)]
    steps = [next((atom for atom in term if atom.key == size.key), None) for term in starts]
    origins = sources(*(atom.value for term in starts for atom in term))
    axes = {program_axis(each) for each in origins if each.op in ORIGINS}
    if all(steps) and steps[0] and len(axes) == 1 and (axis := axes.pop()) is not None:
        yield Tile(axis, bound.lane, bound.index, {(steps[0],): 1}, bound, is_direct=False)


def _unmasked_tiles(accesses: Sequence[Access], algebra: Algebra) -> Iterator[Tile]:
    for access in accesses:
        is_bounded = access.is_fully_masked and all(len(each.index) > 1 for each in access.bounds)
        if access.call.place.loops or is_bounded or not access.pointer.is_block:
            continue
        programs = {atom: program_axis(atom.value) for term in access.address for atom in term}
        for atom, axis in programs.items():
            for lane in access.lanes if axis is not None else ():
                step, stride = algebra.length(lane), factor_of(access.address, lane)
                if axis is not None and factor_of(access.address, atom) == multiplied(step, stride):
                    yield Tile(axis, lane, added(multiplied({(atom,): 1}, step), {(lane,): 1}), step, None)
