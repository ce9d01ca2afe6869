"""Code as a graph of values. Names are gone from it, so a rule sees through aliases and helper variables.

A value's `op` is a Python operator, a function ("tl.load", "torch.empty"), a host method (".contiguous"), or:

    const, param, global   `detail` is the constant, the name, or the dotted origin
    tuple, dict, choice    `choice` is one of its arguments, as a comprehension's variable is
    attr, index, expand    x.name, x[i], and x[:, None]
    either                 (condition, if true, if false), after an `if`
    loop, counter          a loop and its variable; over a range, both have (start, stop, step)
    carried, after         a variable at the top of a loop (initial), and after it (initial, final, carried)
    tensor                 a compile-time value that an assignment in a kernel has made a run-time one
    unknown                anything else, with what it was made from
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernelopt.source.module import Located

REACH = 200  # values that one question looks at, which keeps the whole analysis linear
DEPTH = 40

Number = int | float


@dataclass(frozen=True)
class Place:
    """What must hold for a statement to be reached."""

    branches: tuple[tuple["Value", bool], ...] = ()
    assumed: tuple[tuple["Value", bool], ...] = ()  # by assertions and early exits
    loops: tuple["Value", ...] = ()

    @property
    def conditions(self) -> tuple[tuple["Value", bool], ...]:
        return self.branches + self.assumed


@dataclass(slots=True, eq=False, repr=False)  # not frozen: that takes three times as long to make, for every node
class Value:
    op: str
    args: tuple["Value", ...]
    node: Located
    place: Place
    key: int  # the same for values that are computed in the same way
    detail: Any = None
    keywords: Mapping[str, "Value"] | None = None
    # In kernels only. None is "cannot tell".
    static: bool | None = None  # known when compiling
    shape: tuple["Value | None", ...] | None = None  # None in it is an axis of length 1
    is_block: bool = False  # surely, even where the shape is unknown
    dtype: str | None = None
    base: str | None = None  # the parameter that it points into, if it is a pointer

    def argument(self, position: int | None, name: str) -> "Value | None":
        """Of a call. An explicit None counts as absent."""
        if position is not None and position < len(self.args):
            given = self.args[position]
        elif self.keywords and name in self.keywords:
            given = self.keywords[name]
        else:
            return None
        return None if given.detail is None and given.op == "const" else given

    @property
    def is_open(self) -> bool:
        """Whether a call or display has `*` or `**` items that the text does not show."""
        return "starred" in [each.op for each in self.args] or "**" in (self.keywords or ())


def _power(a: Number, b: Number) -> Any:
    return a**b if abs(b) <= 128 and abs(a) < 2**64 else None


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _power,
    "<<": lambda a, b: a << b if b <= 128 else None,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "neg": operator.neg,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
CEILINGS = ("triton.cdiv", "tl.cdiv")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **COMPARISONS,
    **dict.fromkeys(CEILINGS, lambda a, b: -(-a // b)),
    "not": operator.not_,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "builtins.min": min,
    "builtins.max": max,
    "builtins.int": int,
    "math.ceil": math.ceil,
    "triton.next_power_of_2": lambda n: 1 << (operator.index(n) - 1).bit_length() if n > 0 else None,
    "tensor": lambda a: a,
    "tl.constexpr": lambda a: a,
}


def computed(op: str, operands: list[Any]) -> Number | None:
    try:
        result = _FUNCTIONS[op](*operands)
    except (KeyError, ArithmeticError, TypeError, ValueError):
        return None
    return result if isinstance(result, float) or (isinstance(result, int) and abs(result) < 2**128) else None


def number(value: Value, known: Callable[[Value], Number | None] | None = None, fuel: int = 6) -> Number | None:
    """What the value comes to, where `known` gives the numbers for its parameters and sizes."""
    if value.op == "const":
        return value.detail if isinstance(value.detail, int | float) else None
    if known and (given := known(value)) is not None:
        return given
    if value.op not in _FUNCTIONS or not fuel:
        return None
    operands = []
    for each in value.args:
        if (operand := number(each, known, fuel - 1)) is None:
            return None
        operands.append(operand)
    return computed(value.op, operands)


def sources(*values: Value) -> Iterator[Value]:
    """The values, and what they are made from: the nearest first, each once, and no more than REACH."""
    found, seen = list(values), set(values)
    for value in found:
        yield value
        if len(found) < REACH:
            for each in (*value.args, *value.keywords.values()) if value.keywords else value.args:
                if each not in seen:
                    seen.add(each)
                    found.append(each)


def parameters_in(*values: Value) -> set[str]:
    return {each.detail for each in sources(*values) if each.op == "param"}


def alternatives(value: Value, fuel: int = 4) -> list[Value]:
    """What it may be, depending on the branches taken."""
    if value.op not in ("either", "choice") or not fuel:
        return [value]
    options = value.args[1:] if value.op == "either" else value.args
    return [each for option in options for each in alternatives(option, fuel - 1)]


def uncast(value: Value) -> Value:
    while value.op in ("tl.cast", "tensor") and value.args:
        value = value.args[0]
    return value
