"""Follows ordinary Python: the module's own statements, and the functions that launch kernels."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kernelopt.lint.analysis.expressions import Keys, Scope
from kernelopt.lint.analysis.names import function_name, imported
from kernelopt.lint.analysis.signatures import parameters_of
from kernelopt.lint.analysis.statements import Statements, assigned_names
from kernelopt.lint.analysis.tensors import shape_source, stated_shape
from kernelopt.lint.analysis.values import CEILINGS, Value
from kernelopt.source.module import Located

PURE = (*CEILINGS, "triton.next_power_of_2", "builtins.min", "builtins.max", "builtins.int", "math.ceil", ".stride")
SEQUENCES = ("builtins.tuple", "builtins.list", "torch.Size")
CHECKING = re.compile("check|assert|valid|require|ensure|verify")
MAX_ROWS = 32
READERS = ("get", "items", "keys", "values", "copy", "index", "count")  # the methods that leave a list or dict as it is


@dataclass(frozen=True, eq=False)
class Definition:
    node: ast.FunctionDef
    decorators: tuple[Value, ...]  # outermost first
    named: Mapping[str, Value]  # the same, by name
    scope: Scope
    is_method: bool
    is_conditional: bool  # defined under an `if`, which may be a test of the version

    def decorator(self, name: str) -> Value | None:
        return self.named.get(name)


def decorator_name(decorator: Value) -> str:
    return function_name(decorator.detail) if decorator.op == "global" else decorator.op


def _is_table(rows: Value, width: int) -> bool:
    is_short = rows.op == "tuple" and len(rows.args) <= MAX_ROWS
    return is_short and all(each.op == "tuple" and len(each.args) == width and not each.is_open for each in rows.args)


class Host(Statements):
    """Adds the ops `function`, `launch` (function, grid, arguments...), `lambda`, `meta`, `each`, `appended`, `check`,
    and a tensor's `shape`, `size` and `numel`."""

    def __init__(self, keys: Keys, outer: Scope, definition: Definition | None = None) -> None:
        super().__init__(keys, outer)
        self.definition = definition
        self.scope = outer.new_child(self.variables)  # what the functions defined here can see

    def run_function(self, function: ast.FunctionDef) -> None:
        rest = [each for each in (function.args.vararg, function.args.kwarg) if each]
        for parameter in (*parameters_of(function), *rest):
            self.variables[parameter.arg] = self.fresh("param", (), parameter, parameter.arg)
        self.run(function.body)

    def operation(self, op: str, args: tuple[Value, ...], node: Located) -> Value:
        if op == ">>" and args[1].op == "const" and args[1].detail in range(64):
            op, args = "//", (args[0], self.constant(2 ** args[1].detail, args[1].node))
        return super().operation(op, args, node)

    def attribute(self, owner: Value, node: ast.Attribute) -> Value:
        if node.attr == "shape":
            return self._shape(owner, node)
        return super().attribute(owner, node)

    def item(self, owner: Value, index: Value, node: Located) -> Value:
        if owner.op == "shape" and index.op == "const":
            return self.make("size", (owner.args[0],), node, index.detail)
        if owner.op == ".stride" and len(owner.args) == 1 and index.op == "const":
            return self.make(".stride", (*owner.args, index), node)
        if owner.op == "metas" and index.op == "const":
            return self.make("meta", (), node, index.detail)
        return super().item(owner, index, node)

    def call(self, name: str, args: tuple[Value, ...], keywords: Mapping[str, Value], node: ast.Call) -> Value:
        if name == "builtins.dict" and not args:
            name = "dict"
        elif name in SEQUENCES and len(args) == 1 and args[0].op in ("tuple", "shape", "each"):
            return args[0]
        elif name == "builtins.len" and len(args) == 1 and args[0].op != "shape":
            return self.item(self._shape(args[0], node), self.constant(0, node), node)
        elif name == "torch.numel" and args:
            return self.make("numel", (shape_source(args[0]),), node)
        value = self.make(name, args, node) if name in PURE and not keywords else self.fresh(name, args, node)
        value.keywords = keywords
        return value

    def method(self, owner: Value, name: str, node: ast.Call) -> Value:
        args, keywords = self.arguments(node)
        if name == "size":
            index = args[0] if args else keywords.get("dim")
            return self.item(self._shape(owner, node), index, node) if index else self._shape(owner, node)
        if name in ("numel", "nelement"):
            return self.make("numel", (shape_source(owner),), node)
        if name == "stride" and not (args or keywords) and (sizes := stated_shape(shape_source(owner))):
            strides = [self.make(".stride", (owner, self.constant(axis, node)), node) for axis in range(len(sizes))]
            return self.make("tuple", tuple(strides), node)
        if name == "append" and owner.op in ("tuple", "appended") and isinstance(node.func, ast.Attribute):
            if isinstance(node.func.value, ast.Name):
                self.set(node.func.value.id, self.fresh("appended", (owner, *args), node), node)
        elif name not in READERS and isinstance(node.func, ast.Attribute):
            self._changed(node.func.value, owner)
        return self.call(f".{name}", (owner, *args), keywords, node)

    def call_of(self, function: Value, node: ast.Call) -> Value:
        args, keywords = self.arguments(node)
        if function.op == "function" and not function.detail.decorators:
            definition = function.detail
            is_formula = len(definition.node.body) <= 2 and isinstance(definition.node.body[-1], ast.Return)
            if is_formula and (result := self.inline(definition.node, definition.scope, args, keywords)):
                return result
        if function.op == "index":
            return self.call("launch", (*function.args, *args), keywords, node)
        return self.call("call", (function, *args), keywords, node)

    def store_into(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Subscript):
            self.value(target.slice)
            self._changed(target.value, self.value(target.value))

    def other_statement(self, node: ast.stmt) -> bool:
        for name in assigned_names([node]):
            self.set(name, self.fresh("unknown", (), node), node)
        return isinstance(node, ast.Raise | ast.Break | ast.Continue)

    def either(self, condition: Value, yes: Value, no: Value, node: Located, name: str | None = None) -> Value:
        """Where Triton is optional, its name stands for it, whatever takes its place without it."""
        if yes.op == "global" and yes.detail in ("triton", "triton.language", "helion", "helion.language"):
            return yes
        return super().either(condition, yes, no, node, name)

    def element(self, loop: Value) -> Value:
        return self._one_of(loop.detail, loop.node)

    def _one_of(self, items: Value, node: Located) -> Value:
        if items.op == "tuple" and items.args and not items.is_open:
            return self.fresh("choice", items.args, node)
        return self.fresh("unknown", (items,), node)

    def _shape(self, tensor: Value, node: Located) -> Value:
        tensor = shape_source(tensor)
        sizes = stated_shape(tensor)
        return self.make("tuple", sizes, node) if sizes else self.make("shape", (tensor,), node)

    def _changed(self, node: ast.expr, value: Value) -> None:
        if isinstance(node, ast.Name) and value.op in ("tuple", "dict", "each", "appended", "either", "+"):
            self.set(node.id, self.fresh("unknown", (value,), node), node)

    def _Expr(self, node: ast.Expr) -> None:
        """A call such as `check_shapes(x)` may assert anything of its arguments."""
        value = self.value(node.value)
        if value.op in ("torch._check", "torch._assert") and value.args:
            self.assume(value.args[0], True)
        elif isinstance(call := node.value, ast.Call) and CHECKING.search(getattr(call.func, "id", "")):
            self.assume(self.fresh("check", value.args[value.op == "call" :], node), True)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            origin = alias.name if alias.asname else alias.name.partition(".")[0]
            self.set(alias.asname or origin, self.origin(origin, node), node)

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            origin = imported("." * node.level + (node.module or ""), alias.name)
            self.set(alias.asname or alias.name, self.origin(origin, node), node)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        self.set(node.name, self._define(node), node)

    def _define(self, node: ast.FunctionDef, is_method: bool = False) -> Value:
        decorators = self.items(node.decorator_list)
        named = {decorator_name(each): each for each in decorators}
        return self.fresh(
            "function", (), node, Definition(node, decorators, named, self.scope, is_method, bool(self.place.branches))
        )

    def _ClassDef(self, node: ast.ClassDef) -> None:
        for each in node.body:
            if isinstance(each, ast.FunctionDef):
                self._define(each, is_method=True)
        self.set(node.name, self.fresh("unknown" if node.bases or node.decorator_list else "class", (), node), node)

    def _Try(self, node: ast.Try) -> bool:
        test = self.fresh("try", (self.fresh("unknown", (), node),), node)
        handlers = [each for handler in node.handlers for each in handler.body] or [
            ast.copy_location(ast.Raise(), node)
        ]
        ends = self.branch(test, [*node.body, *node.orelse], handlers)
        return self.run(node.finalbody) or (ends and len(node.handlers) < 2)

    def _Dict(self, node: ast.Dict) -> Value:
        entries: dict[str, Value] = {}
        for key, each in zip(node.keys, node.values, strict=True):
            name, value = key and self.value(key), self.value(each)
            if name is None and value.op == "dict":
                entries.update(value.keywords or {})
            else:
                entries[name.detail if name and name.op == "const" and isinstance(name.detail, str) else "**"] = value
        value = self.fresh("dict", (), node)
        value.keywords = entries
        return value

    def _Lambda(self, node: ast.Lambda) -> Value:
        """Its one parameter is taken for the kernel's arguments, as in a grid or a heuristic."""
        names = [each.arg for each in parameters_of(node)]
        body = self._under(
            {name: self.fresh("metas" if name == names[0] else "unknown", (), node) for name in names}, node.body
        )
        return self.fresh("lambda", (body,), node)

    def _ListComp(self, node: ast.ListComp) -> Value:
        """With a filter, it is unknown which of the choices remain."""
        is_filtered = any(each.ifs for each in node.generators)
        bound: dict[str, Value] = {}
        for each in node.generators:
            items = self._under(bound, each.iter)
            names = [name.id for name in getattr(each.target, "elts", ()) if isinstance(name, ast.Name)]
            if names and not is_filtered and len(names) == len(getattr(each.target, "elts", ())):
                if items.op == "itertools.product" and len(items.args) == len(names) and not items.keywords:
                    bound |= {name: self._one_of(one, node) for name, one in zip(names, items.args, strict=True)}
                    continue
                if len(node.generators) == 1 and _is_table(items, len(names)):
                    rows = (self._under(dict(zip(names, row.args, strict=True)), node.elt) for row in items.args)
                    return self.make("tuple", tuple(rows), node)
            for target in (name for name in ast.walk(each.target) if isinstance(name, ast.Name)):
                is_plain = target is each.target and not is_filtered
                bound[target.id] = self._one_of(items, target) if is_plain else self.fresh("unknown", (items,), target)
        return self.fresh("each", (self._under(bound, node.elt),), node)

    def _under(self, bound: Mapping[str, Value], node: ast.expr) -> Value:
        hidden = {name: self.variables[name] for name in bound if name in self.variables}
        self.variables.update(bound)
        value = self.value(node)
        for name in bound:
            self.variables.pop(name, None)
        self.variables.update(hidden)
        return value

    def grid_of(self, grid: Value) -> Value:
        """What a grid comes to, if it is a function of the kernel's arguments."""
        if grid.op == "function" and not grid.detail.decorators:
            metas = self.fresh("metas", (), grid.node)
            return self.inline(grid.detail.node, grid.detail.scope, (metas,), {}) or self.fresh(
                "unknown", (), grid.node
            )
        return grid.args[0] if grid.op == "lambda" else grid
