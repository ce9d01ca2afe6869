"""Turns expressions into values, in the ways that host code and kernels share."""

import ast
import contextlib
import itertools
import math
import operator
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from kernelopt.lint.analysis.names import BUILTINS, function_name
from kernelopt.lint.analysis.values import ARITHMETIC, Place, Value, computed
from kernelopt.source.module import Located

OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.MatMult: "@"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.Is: "is", ast.IsNot: "is", ast.In: "in", ast.NotIn: "in"},
    **{ast.And: "and", ast.Or: "or", ast.USub: "neg", ast.Not: "not", ast.Invert: "~"},
}
INFINITIES = ("math.inf", "torch.inf", "numpy.inf")

_KEY = operator.attrgetter("key")

Scope = ChainMap[str, Value]


@dataclass(frozen=True)
class Keys:
    """Equal computations in one file get one negative number. The others count up, in the order of the code."""

    table: dict[tuple[Any, ...], int] = field(default_factory=dict)
    counter: Iterator[int] = field(default_factory=itertools.count)


class Expressions:
    """Each method `_Name` takes the syntax node of that name."""

    visitors: ClassVar[dict[type, Callable[[Any, Any], Any]]]

    def __init_subclass__(cls) -> None:
        def visitors(kind: type, otherwise: str) -> dict[type, Any]:
            kinds: list[type] = kind.__subclasses__()
            return {each: getattr(cls, f"_{each.__name__}", getattr(cls, otherwise)) for each in kinds}

        cls.visitors = visitors(ast.expr, "other_expression") | visitors(ast.stmt, "other_statement")

    def __init__(self, keys: Keys, outer: Scope) -> None:
        self.keys, self.outer = keys, outer
        self.variables: MutableMapping[str, Value] = {}
        self.place = Place()
        self.made: defaultdict[str, list[Value]] = defaultdict(list)  # by op, in the order of the code
        self.imports: dict[str, Value] = {}  # those looked up so far

    def value(self, node: ast.expr) -> Value:
        if type(node) is ast.Name and (found := self.variables.get(node.id)) and found.op != "unbound":
            return found
        return self.visitors[type(node)](self, node)  # type: ignore[no-any-return]

    def make(self, op: str, args: tuple[Value, ...], node: Located, detail: Any = None) -> Value:
        """A value that depends on its arguments alone."""
        table = self.keys.table
        identity = (
            (op, detail, args[0].key, args[-1].key)
            if 0 < len(args) < 3 and op != "tuple"
            else (op, detail, len(args), None, *map(_KEY, args))
        )
        value = Value(op, args, node, self.place, table.setdefault(identity, ~len(table)), detail)
        self.made[op].append(value)
        return value

    def fresh(self, op: str, args: tuple[Value, ...], node: Located, detail: Any = None) -> Value:
        """A value that equals no other."""
        value = Value(op, args, node, self.place, next(self.keys.counter), detail)
        self.made[op].append(value)
        return value

    def constant(self, detail: Any, node: Located) -> Value:
        key = self.keys.table.setdefault((type(detail), detail), ~len(self.keys.table))
        dtype = (
            "float32" if isinstance(detail, float) else "int32" if type(detail) is int and abs(detail) < 2**31 else None
        )
        return Value("const", (), node, self.place, key, detail, None, True, (), False, dtype)

    def origin(self, dotted: str, node: Located) -> Value:
        if dotted in INFINITIES:
            return self.constant(math.inf, node)
        value = self.make("global", (), node, dotted)
        value.static = True
        return value

    def operation(self, op: str, args: tuple[Value, ...], node: Located) -> Value:
        if args[0].op == "const" and args[-1].op == "const" and op in ARITHMETIC:
            operands = [each.detail for each in args]
            if all(isinstance(each, int | float) for each in operands) and (got := computed(op, operands)) is not None:
                return self.constant(got, node)
        return self.make(op, args, node)

    def either(self, condition: Value, yes: Value, no: Value, node: Located, name: str | None = None) -> Value:
        if yes.key == no.key and yes.static == no.static:
            return yes
        value = self.make("either", (condition, yes, no), node)
        value.detail = name
        return value

    def outside(self, node: ast.Name) -> Value:
        """A name that the function does not bind."""
        if (found := self.outer.get(node.id)) is not None:
            return found
        if node.id in BUILTINS and "*" not in self.outer:
            return self.origin(f"builtins.{node.id}", node)
        return self.make("unknown", (), node, node.id)

    def attribute(self, owner: Value, node: ast.Attribute) -> Value:
        return self.make("attr", (owner,), node, node.attr)

    def item(self, owner: Value, index: Value, node: Located) -> Value:
        if owner.op == "tuple" and index.op == "const" and isinstance(index.detail, int) and not owner.is_open:
            if -len(owner.args) <= index.detail < len(owner.args):
                return owner.args[index.detail]
        elif owner.op == "dict" and index.op == "const" and index.detail in (owner.keywords or {}):
            return owner.keywords[index.detail] if owner.keywords and not owner.is_open else owner
        return self.make("index", (owner, index), node)

    def call(self, name: str, args: tuple[Value, ...], keywords: Mapping[str, Value], node: ast.Call) -> Value:
        """Of something that was imported."""
        raise NotImplementedError

    def method(self, owner: Value, name: str, node: ast.Call) -> Value:
        raise NotImplementedError

    def call_of(self, function: Value, node: ast.Call) -> Value:
        """Of anything else."""
        raise NotImplementedError

    def arguments(self, node: ast.Call) -> tuple[tuple[Value, ...], dict[str, Value]]:
        args = self.items(node.args)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg is None and value.op == "dict":
                keywords.update(value.keywords or {})
            else:
                keywords[keyword.arg or "**"] = value
        return args, keywords

    def items(self, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        found: list[Value] = []
        for node in nodes:
            value = self.value(node)
            if value.op == "starred" and value.args[0].op == "tuple" and len(value.args[0].args) < 100:
                found += value.args[0].args
            else:
                found.append(value)
        return tuple(found)

    def other_statement(self, node: ast.stmt) -> bool:
        raise NotImplementedError

    def other_expression(self, node: ast.expr) -> Value:
        return self.fresh("unknown", (), node)

    def _Constant(self, node: ast.Constant) -> Value:
        return self.constant(node.value, node)

    def _Name(self, node: ast.Name) -> Value:
        return self.outside(node)

    def owner(self, node: ast.expr) -> Value:
        """What stands before a dot. That is `tl` in most calls, so it is looked up only once."""
        if type(node) is not ast.Name or node.id in self.variables:
            return self.value(node)
        found = self.imports.get(node.id) or self.value(node)
        if found.op == "global":
            self.imports[node.id] = found
        return found

    def _Attribute(self, node: ast.Attribute) -> Value:
        owner = self.owner(node.value)
        return self.origin(f"{owner.detail}.{node.attr}", node) if owner.op == "global" else self.attribute(owner, node)

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.operation(OPERATORS[type(node.op)], (self.value(node.left), self.value(node.right)), node)

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        operand = self.value(node.operand)
        return operand if isinstance(node.op, ast.UAdd) else self.operation(OPERATORS[type(node.op)], (operand,), node)

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        value = self.value(node.values[0])
        for operand in node.values[1:]:
            value = self.operation(OPERATORS[type(node.op)], (value, self.value(operand)), node)
        return value

    def _Compare(self, node: ast.Compare) -> Value:
        left, whole = self.value(node.left), None
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.value(comparator)
            value = self.operation(OPERATORS[type(op)], (left, right), node)
            if isinstance(op, ast.IsNot | ast.NotIn):
                value = self.operation("not", (value,), node)
            left, whole = right, self.operation("and", (whole, value), node) if whole else value
        assert whole
        return whole

    def _IfExp(self, node: ast.IfExp) -> Value:
        condition, before = self.value(node.test), self.place
        if condition.op == "const":
            return self.value(node.body if condition.detail else node.orelse)
        self.fresh("if", (condition,), node.test)
        sides = []
        for side, truth in ((node.body, True), (node.orelse, False)):
            self.place = Place((*before.branches, (condition, truth)), before.assumed, before.loops)
            sides.append(self.value(side))
        self.place = before
        return self.either(condition, sides[0], sides[1], node)

    def _Tuple(self, node: ast.Tuple | ast.List) -> Value:
        return self.make("tuple", self.items(node.elts), node)

    _List = _Tuple

    def _Starred(self, node: ast.Starred) -> Value:
        return self.fresh("starred", (self.value(node.value),), node)

    def _Slice(self, node: ast.Slice) -> Value:
        parts = (node.lower, node.upper, node.step)
        return self.make(
            "slice", tuple(self.value(each) if each else self.constant(None, node) for each in parts), node
        )

    def _Subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.value(node.value), self.value(node.slice), node)

    def _Call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute):
            owner = self.owner(node.func.value)
            if owner.op != "global":
                return self.method(owner, node.func.attr, node)
            origin = f"{owner.detail}.{node.func.attr}"
        elif (function := self.owner(node.func)).op == "global":
            origin = function.detail
        else:
            return self.call_of(function, node)
        args, keywords = self.arguments(node)
        name = function_name(origin)
        if name == "builtins.float" and args and args[0].op == "const":
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                return self.constant(float(args[0].detail), node)
        value = self.call(name, args, keywords, node)
        if value.op == name:
            value.detail = origin
        return value
