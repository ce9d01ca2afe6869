"""Reads integer arithmetic: constant expressions, and the many spellings of a division."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelopt.source.kernels import call_argument
from kernelopt.source.module import same, walk

OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
LARGEST_EXPONENT = 64


@dataclass(frozen=True)
class Division:
    node: ast.expr
    dividend: ast.expr
    divisor: ast.expr
    rounds_up: bool
    padding: ast.expr | None = None  # the `b` of `(n + b - 1) // b`, or the 127 of `(n + 127) // 128`


def constant_value(node: ast.AST | None) -> int | None:
    """1024 for `2**10`."""
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if not isinstance(node, ast.BinOp) or type(node.op) not in OPERATORS:
        return None
    left, right = constant_value(node.left), constant_value(node.right)
    if left is None or right is None or right <= 0:
        return None
    too_large = isinstance(node.op, ast.Pow | ast.LShift) and right > LARGEST_EXPONENT
    return None if too_large else OPERATORS[type(node.op)](left, right)


def same_value(a: ast.expr, b: ast.expr) -> bool:
    return same(a, b) or (constant_value(a) is not None and constant_value(a) == constant_value(b))


def divisor_of(node: ast.AST) -> ast.expr | None:
    """Of a quotient or a remainder."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
        return node.right
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("cdiv"):
        # tl.cdiv and triton.cdiv name it differently.
        return call_argument(node, 1, "div") or call_argument(node, 1, "y")
    return None


def divisions(scope: ast.AST) -> Iterator[Division]:
    """Those with a whole number as their result."""
    for node in walk(scope, ast.expr):
        if (divisor := divisor_of(node)) is None:
            continue
        if isinstance(node, ast.Call) and (dividend := call_argument(node, 0, "x")):
            yield Division(node, dividend, divisor, rounds_up=True)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
            padding = next((term for term in _added(node.left) if _pads(term, divisor)), None)
            negated = isinstance(node.left, ast.UnaryOp) and isinstance(node.left.op, ast.USub)
            yield Division(node, node.left, divisor, negated or padding is not None, padding)


def _added(node: ast.expr) -> list[ast.expr]:
    """The terms that a sum adds to something else."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Add | ast.Sub):
        return []
    sides = [node.left, node.right] if isinstance(node.op, ast.Add) else [node.left]
    return [term for side in sides for term in _added(side) or [side]]


def _pads(term: ast.expr, divisor: ast.expr) -> bool:
    value = constant_value(divisor)
    return same_value(term, divisor) or (value is not None and constant_value(term) == value - 1)
