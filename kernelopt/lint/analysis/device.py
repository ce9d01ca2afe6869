"""Follows the body of a Triton kernel, as Triton's compiler would."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from kernelopt.lint.analysis import types
from kernelopt.lint.analysis.expressions import Keys, Scope
from kernelopt.lint.analysis.names import function_name
from kernelopt.lint.analysis.signatures import parameters_of
from kernelopt.lint.analysis.statements import Statements
from kernelopt.lint.analysis.values import Value
from kernelopt.source.module import Located

PURE = types.ELEMENTWISE | {"tl.arange", "tl.program_id", "tl.num_programs", "builtins.min", "builtins.max"}
POSITIONAL = {"tl.arange": ("start", "end"), "tl.program_id": ("axis",), "tl.num_programs": ("axis",)}
ASSERTIONS = ("tl.static_assert", "tl.device_assert", "tl.assume")


class Device(Statements):
    """Adds the ops `read` (of an outer variable), `method`, `descriptor` (a call of its method),
    `unsupported`, `unbound`, `stray` (a use of that) and `helper`."""

    def __init__(self, keys: Keys, outer: Scope) -> None:
        super().__init__(keys, outer)
        self._constants: dict[object, Value] = {}
        self._declared: set[str] = set()  # `name: tl.constexpr`, with the value to follow

    def run_kernel(
        self, function: ast.FunctionDef, is_entry: bool, takes_scalars: bool, pointers: Mapping[str, str]
    ) -> None:
        """A helper may be handed blocks and constexprs. `pointers` gives the dtypes that the launches pass."""
        static, shape, found = False if is_entry else None, () if takes_scalars else None, {}
        for parameter in parameters_of(function):
            name = parameter.arg
            value = found[name] = self.fresh("param", (), parameter, name)
            if parameter.annotation and self.is_constexpr(parameter.annotation):
                value.static, value.shape = True, ()
            else:
                value.static, value.shape, value.base = static, shape, name
                value.dtype = f"*{pointers[name]}" if name in pointers else None
        rest = [each for each in (function.args.vararg, function.args.kwarg) if each]
        self.variables.update(found | {each.arg: self.fresh("unknown", (), each) for each in rest})
        self.run(function.body)

    def is_constexpr(self, annotation: ast.expr) -> bool:
        """Triton itself looks for the word."""
        if isinstance(annotation, ast.Attribute):
            return annotation.attr == "constexpr"
        alias = self.outer.get(annotation.id) if isinstance(annotation, ast.Name) else None
        return "constexpr" in (str(alias.detail) if alias and alias.op == "global" else ast.unparse(annotation))

    def outside(self, node: ast.Name) -> Value:
        found = super().outside(node)
        if found.op == "global":
            if found.detail.startswith("math."):  # the module itself may be read, and so may its attributes
                self.fresh("read", (found,), node, node.id)
            return found
        if found.op == "tl.constexpr" and found.args and found.args[0].op in ("const", "global"):
            inner = found.args[0]
            return self.constant(inner.detail, found.node) if inner.op == "const" else inner
        if found.op == "function" and found.detail.decorators:
            return found
        if node.id in self.outer:
            self.fresh("read", (found,), node, node.id)
        value = self.make("unknown", (), node, found.key)
        if found.op == "tl.constexpr":
            value.static, value.shape = True, ()
        return value

    def operation(self, op: str, args: tuple[Value, ...], node: Located) -> Value:
        value = super().operation(op, args, node) if args[0].op == "const" else self.make(op, args, node)
        if value.op == op:
            types.type_operation(value)
        return value

    def either(self, condition: Value, yes: Value, no: Value, node: Located, name: str | None = None) -> Value:
        value = super().either(condition, yes, no, node, name)
        if value is not yes:
            value.static = yes.static if yes.static == no.static and (condition.static or not yes.static) else None
            value.shape = yes.shape if _same_shape(yes, no) else None
            value.is_block = yes.is_block and no.is_block
            value.dtype = yes.dtype if yes.dtype == no.dtype else None
            value.base = yes.base if yes.base == no.base else None
        return value

    def attribute(self, owner: Value, node: ast.Attribute) -> Value:
        if node.attr == "value" and owner.static:
            return owner
        value = super().attribute(owner, node)
        if node.attr in ("dtype", "type", "element_ty", "shape"):
            value.static = True
        return value

    def call(self, name: str, args: tuple[Value, ...], keywords: Mapping[str, Value], node: ast.Call) -> Value:
        if keywords and name in POSITIONAL and set(keywords) == set(rest := POSITIONAL[name][len(args) :]):
            args, keywords = (*args, *(keywords[each] for each in rest)), {}
        if name in types.HINTS and args:
            return args[0]
        if name == "tl.expand_dims" and len(args) + len(keywords) == 2 and args and args[0].shape is not None:
            axis, rank = (*args, *keywords.values())[1], len(args[0].shape) + 1
            if axis.op == "const" and isinstance(axis.detail, int):
                return self._expanded(args[0], tuple(each != axis.detail % rank for each in range(rank)), node)
        value = self.make(name, args, node) if name in PURE and not keywords else self.fresh(name, args, node)
        value.keywords = keywords
        types.type_call(value)
        if name in ASSERTIONS and args:
            self.assume(args[0], True)
        return value

    def method(self, owner: Value, name: str, node: ast.Call) -> Value:
        """A tensor's methods are the language's functions. Those of descriptors and users' classes are not."""
        args, keywords = self.arguments(node)
        is_descriptor = name.startswith(("load", "store", "atomic")) and (owner.op == "param" or not owner.is_block)
        if is_descriptor and owner.op == "tl.make_tensor_descriptor":
            return self.fresh("descriptor", (owner, *args, *keywords.values()), node, name)
        if is_descriptor or owner.static or (owner.static is None and name not in ("to", "cast")):
            return self.fresh("unknown", (owner, *args, *keywords.values()), node)
        value = self.call("tl.cast" if name == "to" else f"tl.{name}", (owner, *args), keywords, node)
        self.fresh("method", (owner, value), node, name)
        return value

    def call_of(self, function: Value, node: ast.Call) -> Value:
        args, keywords = self.arguments(node)
        if function.op == "function" and function.detail.decorator("triton.jit"):
            self.fresh("helper", args, node, function.detail).keywords = keywords
            if result := self.inline(function.detail.node, function.detail.scope, args, keywords):
                return result
        return self.fresh("unknown", (function, *args, *keywords.values()), node)

    def stored(self, value: Value, statement: Located) -> Value:
        if not value.static or value.op in ("global", "attr", "tuple"):
            return value
        if value.op == "const" and not isinstance(value.detail, int | float):
            return value
        # What cannot be seen to be a number may be a dtype or None, and those stay as they are.
        is_number = value.op not in ("param", "unknown", "either", "index")
        return Value(
            "tensor",
            (value,),
            statement,
            self.place,
            value.key,
            None,
            None,
            False if is_number else None,
            (),
            False,
            value.dtype,
        )

    def one_sided(self, value: Value, construct: Value, name: str) -> Value:
        is_scoped = is_run_time_loop(construct) if construct.op == "loop" else is_run_time(construct.args[0])
        if is_scoped and name not in self.outer:
            return self.fresh("unbound", (construct,), value.node, name)
        return value

    def looped(self, value: Value, initial: Value, loop: Value) -> Value:
        value.base = initial.base
        if is_run_time_loop(loop) and initial.static is False:
            value.static, value.shape, value.is_block, value.dtype = (
                False,
                initial.shape,
                initial.is_block,
                initial.dtype,
            )
        return value

    def element(self, loop: Value) -> Value:
        counter = super().element(loop)
        if loop.args:
            counter.static, counter.shape = not is_run_time_loop(loop), ()
        return counter

    def store_into(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Subscript):
            self.fresh("item assignment", (self.value(target.value),), target)

    def other_statement(self, node: ast.stmt) -> bool:
        self.fresh("unsupported", (), node)
        if isinstance(node, ast.FunctionDef):
            self.set(node.name, self.fresh("unknown", (), node), node)
        return False

    def other_expression(self, node: ast.expr) -> Value:
        is_refused = isinstance(node, ast.Lambda | ast.Dict | ast.Set | ast.GeneratorExp | ast.DictComp | ast.SetComp)
        return self.fresh("unsupported" if is_refused else "unknown", (), node)

    def _Name(self, node: ast.Name) -> Value:
        if unbound := self.variables.get(node.id):  # any other variable never gets this far
            self.variables[node.id] = self.fresh("stray", (unbound,), node, node.id)
            return self.variables[node.id]
        return self.outside(node)

    def _Constant(self, node: ast.Constant) -> Value:
        """Nothing in a kernel is reported at a constant, so one value serves for all that are equal."""
        identity = type(node.value), node.value
        if (found := self._constants.get(identity)) is None:
            found = self._constants[identity] = self.constant(node.value, node)
        return found

    def _Assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if self._declared and self._declared & {each.id for each in ast.walk(first) if isinstance(each, ast.Name)}:
            self.assign(first, self.fresh("unknown", (self.value(node.value),), node), node)
            return
        if node.targets[1:]:
            self.fresh("unsupported", (), node)
        super()._Assign(node)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if not (isinstance(node.target, ast.Name) and self.is_constexpr(node.annotation)):
            super()._AnnAssign(node)
        elif node.value is None:
            self._declared.add(node.target.id)
        else:
            value = self.value(node.value)
            self.set(
                node.target.id,
                replace(value, static=True, shape=()) if value.static is None and not value.is_block else value,
                node,
            )

    def _Subscript(self, node: ast.Subscript) -> Value:
        owner, kept = self.value(node.value), []
        for part in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
            if isinstance(part, ast.Slice) and not (part.lower or part.upper or part.step):
                kept.append(True)
            elif isinstance(part, ast.Constant) and part.value is None:
                kept.append(False)
            else:
                return self.item(owner, self.value(node.slice), node)
        return self._expanded(owner, tuple(kept), node)

    def _expanded(self, owner: Value, kept: tuple[bool, ...], node: Located) -> Value:
        if owner.shape is not None:
            kept += (True,) * (len(owner.shape) - sum(kept))
        value = self.make("expand", (owner,), node, kept)
        value.static, value.is_block, value.dtype, value.base = (
            owner.static,
            not all(kept) or owner.is_block,
            owner.dtype,
            owner.base,
        )
        if owner.shape is not None and len(owner.shape) == sum(kept):
            sizes = iter(owner.shape)
            value.shape = tuple([next(sizes) if each else None for each in kept])
        return value


def _same_shape(a: Value, b: Value) -> bool:
    return (
        a.shape is not None
        and b.shape is not None
        and [each is None for each in a.shape] == [each is None for each in b.shape]
    )


def is_run_time(condition: Value) -> bool:
    """A bare parameter may be None, which Triton knows when it compiles."""
    while condition.op == "not":
        condition = condition.args[0]
    if condition.op in ("and", "or") and any(each.op == "param" for each in condition.args):
        return False
    return condition.static is False and condition.op != "param"


def is_run_time_loop(loop: Value) -> bool:
    return isinstance(loop.node, ast.While) or function_name(loop.detail.op) in ("builtins.range", "tl.range")
