"""Follows variables through statements, branches and loops, in one pass."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from kernelopt.lint.analysis.expressions import OPERATORS, Expressions, Keys, Scope
from kernelopt.lint.analysis.signatures import bind
from kernelopt.lint.analysis.values import Place, Value
from kernelopt.source.module import Located

RANGES = ("builtins.range", "tl.range", "tl.static_range")
ASSUMPTIONS_KEPT = 32
INLINED_LENGTH, INLINED_DEPTH, INLINED_CALLS = 10, 2, 24
_STRAIGHT = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


def nested(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements and those inside them, but not those of inner functions."""
    for statement in statements:
        yield statement
        if not isinstance(statement, (*_STRAIGHT, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
            for part in parts:
                for block in ("body", "orelse", "finalbody"):
                    yield from nested(getattr(part, block, ()))


def targets_of(statement: ast.stmt) -> list[ast.expr]:
    """What it assigns to, with tuples taken apart."""
    pending = list(statement.targets) if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    found = []
    for target in pending:
        if isinstance(target, ast.Tuple | ast.List):
            pending += target.elts
        elif target:
            found.append(target.value if isinstance(target, ast.Starred) else target)
    return found


def assigned_names(statements: Sequence[ast.stmt]) -> dict[str, None]:
    names: dict[str, None] = {}
    for statement in nested(statements):
        if isinstance(statement, ast.Assign) and isinstance(first := statement.targets[-1], ast.Name):
            names[first.id] = None  # the usual case, which needs no taking apart
            if len(statement.targets) == 1:
                continue
        if not isinstance(statement, ast.Expr):
            names |= {each.id: None for each in targets_of(statement) if isinstance(each, ast.Name)}
    return names


class Statements(Expressions):
    """A statement's method returns True if the code after it is not reached."""

    def __init__(self, keys: Keys, outer: Scope) -> None:
        super().__init__(keys, outer)
        self.assigned: dict[str, Located] = {}  # in this branch, each with its last assignment
        self.shadowed: dict[str, Value | None] = {}  # what those were before the branch
        self._inlining, self._inlined = 0, 0

    def run(self, statements: Sequence[ast.stmt]) -> bool:
        visitors = self.visitors
        for statement in statements:  # noqa: SIM110 (a generator is slower)
            if visitors[type(statement)](self, statement):
                return True
        return False

    def store_into(self, target: ast.expr, value: Value) -> None:
        """An assignment to an item or an attribute."""
        raise NotImplementedError

    def stored(self, value: Value, statement: Located) -> Value:
        """What a variable holds once it is assigned this."""
        return value

    def default(self, node: ast.expr) -> Value:
        """Of a parameter. Python has computed it where the function is defined."""
        return self.value(node) if isinstance(node, ast.Constant) else self.fresh("unknown", (), node)

    def one_sided(self, value: Value, construct: Value, name: str) -> Value:
        """A variable that only one branch, or only a loop's body, defines."""
        return value

    def looped(self, value: Value, initial: Value, loop: Value) -> Value:
        """A hook for a variable at the top of a loop, and after it."""
        return value

    def set(self, name: str, value: Value, statement: Located) -> None:
        if name not in self.assigned:
            self.shadowed[name] = self.variables.get(name)
        self.variables[name], self.assigned[name] = value, statement

    def assume(self, condition: Value, truth: bool) -> None:
        here = self.place
        self.place = Place(here.branches, (*here.assumed[-ASSUMPTIONS_KEPT:], (condition, truth)), here.loops)

    def assign(self, target: ast.expr, value: Value, statement: Located) -> None:
        if isinstance(target, ast.Name):
            self.set(target.id, self.stored(value, statement), statement)
        elif isinstance(target, ast.Tuple | ast.List):
            past_star = False
            for position, each in enumerate(target.elts):
                if isinstance(each, ast.Starred):
                    past_star = True
                    self.assign(each.value, self.fresh("unknown", (value,), each), statement)
                else:
                    index = self.constant(position - len(target.elts) * past_star, each)
                    self.assign(each, self.item(value, index, each), statement)
        else:
            self.store_into(target, value)

    def inline(
        self, function: ast.FunctionDef, scope: Scope, args: tuple[Value, ...], keywords: Mapping[str, Value]
    ) -> Value | None:
        """Follows a short helper with no branches, and gives what it returns for these arguments."""
        last = function.body[-1]
        returned = last.value if isinstance(last, ast.Return) else None
        body = function.body[:-1] if isinstance(last, ast.Return) else function.body
        if len(body) > INLINED_LENGTH or self._inlining >= INLINED_DEPTH or self._inlined >= INLINED_CALLS:
            return None
        if not all(isinstance(each, _STRAIGHT) for each in body):
            return None
        if not (binding := bind(function, args, keywords)).is_whole:
            return None
        saved = self.variables, self.assigned, self.shadowed, self.outer, self.imports
        self.variables, self.outer = dict(binding.arguments), scope
        self.assigned, self.shadowed, self.imports = {}, {}, {}
        self._inlining, self._inlined = self._inlining + 1, self._inlined + 1
        self.variables.update({name: self.default(each) for name, each in binding.defaulted.items()})
        self.run(body)
        result = self.stored(self.value(returned), last) if returned else None
        self._inlining -= 1
        self.variables, self.assigned, self.shadowed, self.outer, self.imports = saved
        return result

    def _Pass(self, _: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value, node)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value), node)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        operands = (self.value(node.target), self.value(node.value))
        self.assign(node.target, self.operation(OPERATORS[type(node.op)], operands, node), node)

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, self.value(node.value), node)
        return self.variables[node.target.id]

    def _Assert(self, node: ast.Assert) -> None:
        self.assume(self.value(node.test), True)

    def _Return(self, node: ast.Return) -> bool:
        self.fresh("return", (self.value(node.value),) if node.value else (), node)
        return True

    def _With(self, node: ast.With) -> bool:
        for item in node.items:
            manager = self.value(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, self.fresh("unknown", (manager,), node), node)
        return self.run(node.body)

    def _If(self, node: ast.If) -> bool:
        condition = self.value(node.test)
        if condition.op == "const":
            return self.run(node.body if condition.detail else node.orelse)
        return self.branch(self.fresh("if", (condition,), node.test), node.body, node.orelse)

    def branch(self, test: Value, body: Sequence[ast.stmt], orelse: Sequence[ast.stmt]) -> bool:
        """Runs both sides, and joins what they assigned. Only that is looked at, so a long function stays cheap."""
        condition, place, variables = test.args[0], self.place, self.variables
        outer, self.assigned, self.shadowed = (self.assigned, self.shadowed), {}, {}
        sides: dict[bool, dict[str, Value | None]] = {}  # those that go on
        for block, truth in ((body, True), (orelse, False)):
            self.place = Place((*place.branches, (condition, truth)), place.assumed, place.loops)
            if not self.run(block):
                sides[truth] = {name: variables.get(name) for name in self.assigned}
            for name, old in self.shadowed.items():
                if old:
                    variables[name] = old
                else:
                    variables.pop(name, None)
        changed, self.place, (self.assigned, self.shadowed) = self.assigned, place, outer
        if len(sides) == 1:
            self.assume(condition, True in sides)
        for name, statement in changed.items():
            found = [
                each
                for side in sides.values()
                if (each := side.get(name) or variables.get(name)) and each.op != "unbound"
            ]
            if len(found) == 2:
                self.set(name, self.either(condition, found[0], found[1], statement, name), statement)
            elif found:
                self.set(name, self.one_sided(found[0], test, name) if len(sides) == 2 else found[0], statement)
        return not sides

    def _For(self, node: ast.For) -> None:
        over = self.value(node.iter)
        bounds: tuple[Value, ...] = ()
        if over.op in RANGES and over.args and not over.is_open:
            start, stop = over.args[:2] if over.args[1:] else (self.constant(0, node.iter), over.args[0])
            bounds = (start, stop, over.argument(2, "step") or self.constant(1, node.iter))
        self.loop(self.fresh("loop", bounds, node, over), node)

    def _While(self, node: ast.While) -> None:
        self.loop(self.fresh("loop", (), node), node)

    def element(self, loop: Value) -> Value:
        return self.fresh("counter", loop.args, loop.node, loop)

    def loop(self, loop: Value, node: ast.For | ast.While) -> None:
        place, variables = self.place, self.variables
        self.place = Place(place.branches, place.assumed, (*place.loops, loop))
        names, heads = assigned_names(node.body), {}
        own = [each.id for each in targets_of(node) if isinstance(each, ast.Name)]
        for name in names:
            if name not in own and (initial := variables.get(name)) and initial.op != "unbound":
                heads[name] = self.looped(self.fresh("carried", (initial,), node), initial, loop)
                self.set(name, heads[name], node)
        if isinstance(node, ast.While):
            self.fresh("if", (self.value(node.test),), node.test)
        elif isinstance(node.target, ast.Name):
            self.set(node.target.id, self.element(loop), node)
        else:
            self.assign(node.target, self.fresh("unknown", (loop.detail,), node.target), node)
        self.run(node.body)
        self.place = place
        for name in names:
            final, statement = variables.get(name), self.assigned.get(name, node)
            if final and (head := heads.get(name)):
                head.detail = final
                after = self.fresh("after", (head.args[0], final, head), statement, name)
                self.set(name, self.looped(after, head.args[0], loop), statement)
            elif final and final.op != "unbound" and name not in own:
                self.set(name, self.one_sided(final, loop, name), statement)
        for name in own:
            self.set(name, self.fresh("unknown", (), node), node)
        self.run(node.orelse)
