"""What the masked-out lanes of a block hold, followed from a load through elementwise arithmetic."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kernelopt.lint.analysis.indexing import Algebra, Bound, new_axes, varies_along
from kernelopt.lint.analysis.values import COMPARISONS, DEPTH, Value, computed, number

_UNARY: dict[str, Callable[[float], float]] = {
    "tl.abs": abs,
    "tl.exp": math.exp,
    "tl.exp2": math.exp2,
    "tl.sqrt": math.sqrt,
    "tl.cos": math.cos,
    "tl.sin": math.sin,
    "tl.tanh": math.tanh,
    "tl.sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "tl.log": lambda x: math.log(x) if x else -math.inf,
    "tl.log2": lambda x: math.log2(x) if x else -math.inf,
    "neg": lambda x: -x,
    "tl.cast": lambda x: x,
}
_EXTREMES: dict[str, Callable[[float, float], float]] = {"tl.maximum": max, "tl.minimum": min}
HUGE = 1e4  # from here on a fill stands for infinity: -1e4 and -65504 are common in half precision


@dataclass(frozen=True)
class Padding:
    source: Value  # the load, or the tl.where, that put it there
    bound: Bound
    fill: float  # as it was put there
    value: float | None  # as it is now; None for something that depends on the data and is no neutral element
    is_signed: bool = True  # whether the real lanes are thought able to be negative


@dataclass(frozen=True)
class Paddings:
    algebra: Algebra
    _found: dict[tuple[int, int], Padding | None] = field(default_factory=dict)

    def of(self, value: Value, axis: int, fuel: int = DEPTH) -> Padding | None:
        """None where there is none along that axis, or it cannot be told."""
        if (value.key, axis) not in self._found:
            self._found[value.key, axis] = self._follow(value, axis, fuel - 1) if fuel and value.is_block else None
        return self._found[value.key, axis]

    def _bound(self, mask: Value | None, axis: int) -> Bound | None:
        return next((each for each in self.algebra.bounds(mask) if each.lane.axis == axis), None) if mask else None

    def _follow(self, value: Value, axis: int, fuel: int) -> Padding | None:
        op, args = value.op, value.args
        if op == "tl.load":
            other, bound = value.argument(2, "other"), self._bound(value.argument(1, "mask"), axis)
            fill = number(other) if other else 0
            return Padding(value, bound, fill, fill) if bound and fill is not None else None
        if op == "expand":
            old = next((old for old, new in new_axes(value).items() if new == axis), None)
            return None if old is None else self.of(args[0], old, fuel)
        if op in _UNARY and args:
            return _unary(op, self.of(args[0], axis, fuel))
        if op == "tl.trans" and len(args) == 1 and len(value.shape or ()) == 2:
            return self.of(args[0], 1 - axis, fuel)
        if op == "tl.dot" and len(args) == 2 and axis < 2:
            # Zeros in an operand's rows or columns give zeros. A maximum over them only steadies a softmax.
            found = self.of(args[1 - axis], axis, fuel)
            return replace(found, is_signed=False) if found and found.value == 0 else None
        if op in COMPARISONS and (limit := number(args[1])) is not None:
            found = self.of(args[0], axis, fuel)
            if found is None or found.value is None:
                return None
            return replace(found, value=int(COMPARISONS[op](found.value, limit)), is_signed=False)
        if op == "tl.where" and len(args) == 3:
            bound, inner, fill = self._bound(args[0], axis), self.of(args[1], axis, fuel), number(args[2])
            is_refill = bound and inner and fill == 0 and bound.identity == inner.bound.identity
            return (
                replace(inner, source=value, fill=fill, value=fill)
                if is_refill and inner and fill is not None
                else None
            )
        if op == "either":
            yes, no = (self.of(each, axis, fuel) for each in args[1:])
            return yes if yes and yes == no else None
        if op == "after":
            return self._accumulated(value, axis, fuel)
        if (op in ("+", "-", "*", "/") or op in _EXTREMES) and len(args) == 2:
            return self._binary(value, axis, fuel)
        return None

    def _accumulated(self, after: Value, axis: int, fuel: int) -> Padding | None:
        """Of `acc += x` or `acc = tl.maximum(acc, x)` over a loop: the last pass leaves its padding there."""
        initial, final, head = after.args
        if final.op == "tl.where" and len(final.args) == 3 and set(final.args[0].args) == set(final.args[1:]) > {head}:
            return self.of(final.args[1 + (final.args[1] is head)], axis, fuel)  # tl.where(x > best, x, best)
        if final.op in ("+", *_EXTREMES) and head in final.args and len(final.args) == 2 and initial.op != "tl.load":
            found = self.of(final.args[final.args[0] is head], axis, fuel)
            # A sum of zeros and data is data, and says nothing of a later maximum.
            return found if found and (final.op != "+" or found.value != 0) else None
        return None

    def _binary(self, value: Value, axis: int, fuel: int) -> Padding | None:
        op, (a, b) = value.op, value.args
        left, right = self.of(a, axis, fuel), self.of(b, axis, fuel)
        padded = left or right
        if padded is None or (left and right and left.bound.identity != right.bound.identity):
            return None
        x, y = left.value if left else _uniform(a), right.value if right else _uniform(b)
        is_signed = not (op == "*" and a.key == b.key) and any(each.is_signed for each in (left, right) if each)
        is_signed = (is_signed or op == "-") and not (
            op == "tl.maximum" and (not (left and right) or "neg" in (a.op, b.op))
        )
        if x is not None and y is not None:
            result = _EXTREMES[op](x, y) if op in _EXTREMES else computed(op, [x, y])
            return None if result is None or math.isnan(result) else replace(padded, value=result, is_signed=is_signed)
        if (op == "*" and 0 in (x, y)) or (op == "/" and x == 0):
            # A block that was not followed may be a weight that keeps the product from being negative.
            is_followed = all(found or not varies_along(each, axis) for found, each in ((left, a), (right, b)))
            return replace(padded, value=0, is_signed=is_signed and is_followed)
        other = None if left and right else b if left else a
        if op in _EXTREMES or (other and varies_along(other, axis)):
            return None  # that block may be a mask, or hold its own fill
        known = x if x is not None else y
        if known is not None and abs(known) >= HUGE:
            if op in ("*", "/"):  # by a scale, whose sign is taken to be positive
                return replace(padded, value=known) if x is not None or op == "*" else None
            return replace(padded, value=-known if op == "-" and x is None else known)
        return replace(padded, value=None, is_signed=is_signed)


def _uniform(value: Value) -> float | None:
    return 0 if value.op == "tl.zeros" else number(value)


def _unary(op: str, padding: Padding | None) -> Padding | None:
    if padding is None:
        return None
    is_signed = padding.is_signed and op not in ("tl.abs", "tl.exp", "tl.exp2", "tl.sqrt", "tl.sigmoid")
    try:
        value = None if padding.value is None else _UNARY[op](padding.value)
    except (ValueError, OverflowError):
        return None
    return replace(padding, value=value, is_signed=is_signed or op in ("neg", "tl.log", "tl.log2"))
