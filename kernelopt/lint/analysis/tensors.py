"""What a launcher's text shows of its tensors and sizes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelopt.lint.analysis.values import DEPTH, Number, Value, number

ALLOCATIONS = tuple(f"torch.{name}" for name in ("empty", "zeros", "ones", "rand", "randn", "full"))
LIKE = tuple(f"{name}_like" for name in ALLOCATIONS)
NEW = (".new_empty", ".new_zeros", ".new_ones", ".new_full")
CONVERSIONS = {
    ".half": "float16",
    ".bfloat16": "bfloat16",
    ".float": "float32",
    ".double": "float64",
    ".int": "int32",
    ".long": "int64",
}
_COPIES = (".contiguous", ".clone", ".detach", ".cuda")
_SAME_SHAPE = frozenset((*_COPIES, ".to", ".type", *CONVERSIONS, *LIKE))
_SAME_DTYPE = frozenset((*_COPIES, *LIKE, *NEW, ".view", ".reshape", ".flatten", ".t", ".transpose", ".permute", ".to"))
_DTYPES = {f"torch{name}": dtype for name, dtype in CONVERSIONS.items()} | {
    f"torch.{each}": each for each in CONVERSIONS.values()
}


def shape_source(tensor: Value, fuel: int = 3) -> Value:
    """The earliest tensor that has the same shape."""
    while tensor.op in _SAME_SHAPE and tensor.args:
        tensor = tensor.args[0]
    if tensor.op == "either" and fuel:  # as after `if not x.is_contiguous(): x = x.contiguous()`
        yes, no = (shape_source(each, fuel - 1) for each in tensor.args[1:])
        return yes if yes is no else tensor
    return tensor


def stated_shape(tensor: Value) -> tuple[Value, ...] | None:
    """The sizes that an allocation lists."""
    if tensor.op not in ALLOCATIONS and tensor.op not in NEW:
        return None
    sizes = tensor.args[1:] if tensor.op in NEW else tensor.args
    if sizes and sizes[0].op == "tuple":
        return None if sizes[0].is_open else sizes[0].args
    # One argument of an unknown kind may be a whole shape.
    is_size = len(sizes) > 1 or (sizes and sizes[0].op in ("const", "size", "numel", "*", "//", "triton.cdiv"))
    return sizes if is_size and not tensor.is_open and not tensor.op.endswith("full") else None


def is_new(tensor: Value) -> bool:
    return tensor.op in (*ALLOCATIONS, *LIKE, *NEW)


@dataclass(frozen=True)
class Facts:
    """What assertions and early exits have established, by the key of what they speak of."""

    equal: dict[int, Value] = field(default_factory=dict)
    shapes: dict[int, dict[int, Value]] = field(default_factory=dict)  # by tensor, then by axis from either end
    dtypes: dict[int, str] = field(default_factory=dict)
    halves: set[int] = field(default_factory=set)  # the tensors that are float16 or bfloat16

    def number(self, value: Value) -> Number | None:
        return number(value, self.known)

    def known(self, value: Value) -> Number | None:
        if value.key in self.equal:
            return number(self.equal[value.key])
        if value.op == "size" and (size := self.shapes.get(value.args[0].key, {}).get(value.detail)):
            return number(size)
        if value.op == "numel":
            return self.elements(value.args[0])
        if value.op == ".stride" and len(value.args) == 2 and isinstance(axis := number(value.args[1]), int):
            sizes = self.sizes(value.args[0])  # of a contiguous tensor: a view has no stated shape
            return math.prod(sizes[axis % len(sizes) + 1 :]) if sizes else None
        return None

    def sizes(self, tensor: Value) -> list[Number] | None:
        tensor = shape_source(tensor)
        asserted = self.shapes.get(tensor.key, {})
        shape = stated_shape(tensor) or [asserted[axis] for axis in range(len(asserted) // 2)]
        sizes = [size for each in shape if (size := number(self.equal.get(each.key, each))) is not None]
        return sizes if sizes and len(sizes) == len(shape) else None

    def elements(self, tensor: Value) -> Number | None:
        return math.prod(sizes) if (sizes := self.sizes(tensor)) else None

    def dtype(self, tensor: Value) -> str | None:
        for _ in range(DEPTH):
            if found := self.dtypes.get(tensor.key) or CONVERSIONS.get(tensor.op):
                return found
            given = tensor.argument(None, "dtype")
            if tensor.op in (".to", ".view") and len(tensor.args) > 1 and not given:
                last = tensor.args[-1]
                is_plain = last.op in ("const", "tuple", "size", "shape") or last.detail == "device"
                given = None if is_plain else last
            if given and given.op == "attr" and given.detail == "dtype":
                tensor = given.args[0]
            elif given:
                return _DTYPES.get(given.detail) if given.op == "global" else None
            elif tensor.op in _SAME_DTYPE and tensor.args:
                tensor = tensor.args[0]
            else:
                break
        return None


def facts_from(conditions: Iterable[tuple[Value, bool]]) -> Facts:
    facts, pending, pairs = Facts(), list(conditions), []
    for condition, truth in pending:
        if len(pending) > 200:
            break
        if condition.op == "not":
            pending.append((condition.args[0], not truth))
        elif condition.op == ("and" if truth else "or"):
            pending += [(each, truth) for each in condition.args]
        elif condition.op == "in" and truth and condition.args[0].op == "attr" and condition.args[1].args:
            dtypes = [_DTYPES.get(each.detail) if each.op == "global" else None for each in condition.args[1].args]
            if condition.args[0].detail == "dtype" and set(dtypes) <= {"float16", "bfloat16"}:
                facts.halves.add(condition.args[0].args[0].key)
        elif condition.op == ("==" if truth else "!=") or (condition.op == "is" and truth):
            left, right = condition.args
            is_paired = left.op == right.op == "tuple" and not (left.is_open or right.is_open)
            equal = list(zip(left.args, right.args, strict=False)) if is_paired else [(left, right)]
            pairs += [each for pair in equal for each in (pair, pair[::-1])]
    for left, right in (*pairs, *reversed(pairs)):  # both ways round, for a chain such as a.dtype == b.dtype == half
        if left.op == "shape" and right.op == "tuple" and not right.is_open:
            sizes = right.args
            facts.shapes[left.args[0].key] = {axis: sizes[axis] for axis in range(-len(sizes), len(sizes))}
        elif left.op == "attr" and left.detail == "dtype":
            is_other = right.op == "attr" and right.detail == "dtype"
            dtype = (
                facts.dtype(right.args[0]) if is_other else _DTYPES.get(right.detail) if right.op == "global" else None
            )
            if dtype:
                facts.dtypes[left.args[0].key] = dtype
        elif right.op == "const":
            facts.equal[left.key] = right
    return facts
