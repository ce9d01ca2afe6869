"""Addresses and masks as polynomials, so that `row * n + cols` and `cols + n * row` are the same thing.

Axes count from the right, as they broadcast: in `rows[:, None] * n + cols`, rows is on axis 1 and cols on axis 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelopt.lint.analysis.types import ATOMICS
from kernelopt.lint.analysis.values import DEPTH, Value

MAX_TERMS = 32
MOVING = ("tl.arange", "tl.program_id", "counter", "carried", "after")


class Atom(NamedTuple):
    key: int
    axis: int  # 0 for a scalar too
    value: Value  # the first with this key

    @property
    def is_lane(self) -> bool:
        return self.value.op == "tl.arange"


Term = tuple[Atom, ...]
Polynomial = Mapping[Term, int]


def added(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    total = dict(a)
    for term, coefficient in b.items():
        if value := total.get(term, 0) + factor * coefficient:
            total[term] = value
        else:
            total.pop(term, None)
    return total


def multiplied(a: Polynomial, b: Polynomial) -> Polynomial:
    product: dict[Term, int] = {}
    for left, x in a.items():
        for right, y in b.items():
            term = tuple(sorted(left + right)) if left and right else left or right
            product[term] = product.get(term, 0) + x * y
    return {term: coefficient for term, coefficient in product.items() if coefficient}


def factor_of(polynomial: Polynomial, atom: Atom) -> Polynomial:
    """What the atom is multiplied by."""
    return {tuple(each for each in term if each != atom): c for term, c in polynomial.items() if atom in term}


def moved(polynomial: Polynomial, axes: Mapping[int, int]) -> Polynomial:
    """With the blocks on other axes."""
    return {
        tuple(
            sorted(
                [
                    Atom(each.key, axes.get(each.axis, each.axis), each.value) if _varies(each.value) else each
                    for each in term
                ]
            )
        ): c
        for term, c in polynomial.items()
    }


def _varies(value: Value) -> bool:
    return value.is_block and value.op not in ("carried", "after")


def new_axes(expansion: Value) -> dict[int, int]:
    """Where `x[:, None]` puts each axis of x."""
    return dict(enumerate(axis for axis, kept in enumerate(reversed(expansion.detail)) if kept))


def varies_along(value: Value, axis: int) -> bool:
    """True too where the shape is unknown."""
    return value.shape is None or (axis < len(value.shape) and value.shape[-1 - axis] is not None)


@dataclass(frozen=True)
class Bound:
    """`index < limit` in a mask, where the index is one tl.arange plus what moves it."""

    comparison: Value
    lane: Atom
    index: Polynomial
    limit: Polynomial
    is_inclusive: bool

    @property
    def identity(self) -> object:
        """The same for one bound on any axis."""
        return frozenset(moved(added(self.index, self.limit, -1), {self.lane.axis: 0}).items())


@dataclass(frozen=True)
class Algebra:
    """Remembers what it has worked out for one kernel."""

    _polynomials: dict[int, Polynomial] = field(default_factory=dict)
    _bounds: dict[int, list[Bound]] = field(default_factory=dict)

    def of(self, value: Value, fuel: int = DEPTH) -> Polynomial:
        if (found := self._polynomials.get(value.key)) is None:
            found = self._expand(value, fuel - 1) if fuel else None
            if found is None or len(found) > MAX_TERMS or any(len(term) > 8 for term in found):
                found = {(Atom(value.key, 0, value),): 1}
            self._polynomials[value.key] = found
        return found

    def _expand(self, value: Value, fuel: int) -> Polynomial | None:
        op, args = value.op, value.args
        if op == "const" and type(value.detail) is int:
            return {(): value.detail} if value.detail else {}
        if op in ("+", "-"):
            return added(self.of(args[0], fuel), self.of(args[1], fuel), 1 if op == "+" else -1)
        if op == "*":
            return multiplied(self.of(args[0], fuel), self.of(args[1], fuel))
        if op == "neg":
            return added({}, self.of(args[0], fuel), -1)
        if op in ("tl.cast", "tensor") and args:
            return self.of(args[0], fuel) if op != "tensor" else self._expand(args[0], fuel)
        if op == "expand":
            return moved(self.of(args[0], fuel), new_axes(value))
        if op == "carried" and _advances(value):
            return added(self.of(args[0], fuel), {(Atom(value.key, 0, value),): 1})
        return None

    def length(self, lane: Atom) -> Polynomial:
        start, end = lane.value.args if len(lane.value.args) == 2 else (lane.value, lane.value)
        return added(self.of(end), self.of(start), -1)

    def bounds(self, mask: Value, fuel: int = 8) -> list[Bound]:
        """The upper bounds that hold wherever the mask does."""
        if (found := self._bounds.get(mask.key)) is None:
            found = self._bounds[mask.key] = list(self._each_bound(mask, fuel - 1))[:MAX_TERMS] if fuel else []
        return found

    def _each_bound(self, mask: Value, fuel: int) -> Iterator[Bound]:
        if mask.op in ("&", "and"):
            for each in mask.args:
                yield from self.bounds(each, fuel)
        elif mask.op == "expand":
            axes = new_axes(mask)
            for bound in self.bounds(mask.args[0], fuel):
                lane = bound.lane._replace(axis=axes.get(bound.lane.axis, 0))
                yield Bound(bound.comparison, lane, moved(bound.index, axes), bound.limit, bound.is_inclusive)
        elif mask.op in ("<", "<=", ">", ">="):
            low, high = (self.of(each) for each in (mask.args if mask.op[0] == "<" else mask.args[::-1]))
            # As in `lanes < n - start`, what moves may be on either side.
            moving = {term: c for term, c in high.items() if c < 0 and any(each.value.op in MOVING for each in term)}
            index, limit = added(low, moving, -1), added(high, moving, -1)
            blocks = [
                (term, c)
                for side in (index, limit)
                for term, c in side.items()
                if any(_varies(each.value) for each in term)
            ]
            if (
                len(blocks) == 1
                and blocks[0][0] in index
                and blocks[0][1] == 1
                and len(term := blocks[0][0]) == 1
                and term[0].is_lane
            ):
                yield Bound(mask, term[0], index, limit, mask.op[-1] == "=")


def _advances(carried: Value) -> bool:
    """Whether each pass only adds a scalar to it, so that its lanes stay as they were."""
    final = carried.detail
    return bool(final and final.op in ("+", "-") and final.args[0] is carried and final.args[1].shape == ())


@dataclass(frozen=True, eq=False)
class Access:
    """A load, a store or an atomic."""

    call: Value
    pointer: Value
    mask: Value | None
    bounds: Sequence[Bound]
    algebra: Algebra

    @property
    def address(self) -> Polynomial:
        return self.algebra.of(self.pointer)

    @property
    def lanes(self) -> list[Atom]:
        return list({atom: None for term in self.address for atom in term if atom.is_lane})

    @property
    def is_fully_masked(self) -> bool:
        """Tells from the shapes alone, which spares most accesses the algebra."""
        shape = self.pointer.shape
        return shape is not None and all(self.is_masked_along(axis) for axis in range(len(shape)) if shape[-1 - axis])

    def is_masked_along(self, axis: int) -> bool:
        return (self.mask is not None and varies_along(self.mask, axis)) or self.call.is_open

    def holds(self, lane: Atom, index: Polynomial) -> bool:
        """Whether the address has the whole index, at the stride of its lane."""
        offset = multiplied(index, factor_of(self.address, lane))
        return bool(offset) and all(self.address.get(term) == c for term, c in offset.items())


def accesses_in(made: Mapping[str, Sequence[Value]], algebra: Algebra) -> list[Access]:
    found = []
    for op in ("tl.load", "tl.store", *ATOMICS):
        for call in made.get(op, ()):
            if pointer := call.argument(0, "pointer"):
                mask = call.argument(1 if op == "tl.load" else 2, "mask")
                found.append(Access(call, pointer, mask, algebra.bounds(mask) if mask else (), algebra))
    return sorted(found, key=lambda access: access.call.key)
