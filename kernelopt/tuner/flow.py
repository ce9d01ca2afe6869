"""Which of a function's values depend on which. It ignores the order of statements, so it errs toward "depends"."""

import ast
import functools
from collections.abc import Callable, Iterator

from kernelopt.source.kernels import call_argument, language_call
from kernelopt.source.module import Module, stored_names, walk

MASK_POSITION = {"load": 1, "store": 2}
INDEX_TYPES = ("triton.language.int32", "triton.language.int64")
NodeTest = Callable[[ast.AST], bool]
Binding = tuple[list[str], ast.expr | ast.FunctionDef]


class Influence:
    """All that depends on the nodes for which `is_source` holds.

    Nothing passes through a node for which `stops` holds; nor, without `loops`, from a loop's range to its variable.
    """

    def __init__(
        self, scope: ast.AST, is_source: NodeTest, stops: NodeTest = lambda _: False, loops: bool = True
    ) -> None:
        self._is_source, self._stops = is_source, stops
        self.names: set[str] = set()
        ranges = set() if loops else {loop.iter for loop in walk(scope, ast.For)}
        pending = [binding for binding in bindings(scope) if binding[1] not in ranges]
        while reached := [binding for binding in pending if self.reaches(binding[1])]:
            self.names.update(name for names, _ in reached for name in names)
            done = {value for _, value in reached}
            pending = [binding for binding in pending if binding[1] not in done]

    def reaches(self, top: ast.AST | None) -> bool:
        pending = [top] if top else []
        for node in pending:  # it grows as it is read
            if self._is_source(node):
                return True
            if not self._stops(node):
                if isinstance(node, ast.Name) and node.id in self.names:
                    return True
                pending += _children(node)
        return False


@functools.lru_cache(maxsize=1 << 16)
def _children(node: ast.AST) -> tuple[ast.AST, ...]:
    """Without contexts and operators, on which nothing depends."""
    return tuple(each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr_context | ast.operator))


@functools.lru_cache(maxsize=256)
def bindings(scope: ast.AST) -> tuple[Binding, ...]:
    """Each assignment, loop and inner function, as the names that it binds and what they come from."""
    return tuple(_bindings(scope))


def _bindings(scope: ast.AST) -> Iterator[Binding]:
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                yield from ((stored_names(part), value) for part, value in _paired(target, node.value))
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            yield stored_names(node.target), node.value
        elif isinstance(node, ast.For):
            yield stored_names(node.target), node.iter
        elif isinstance(node, ast.FunctionDef) and node is not scope:
            yield [node.name], node


def _paired(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        starred = any(isinstance(part, ast.Starred) for part in (*target.elts, *value.elts))
        return [(target, value)] if starred else list(zip(target.elts, value.elts, strict=True))
    return [(target, value)]


@functools.lru_cache(maxsize=4096)
def only_definition(scope: ast.AST, name: str) -> ast.expr | None:
    """The expression that a name stands for, if one plain assignment is all that binds it."""
    parameters = {arg.arg for arg in walk(scope.args, ast.arg)} if isinstance(scope, ast.FunctionDef) else set()
    if name in parameters or stored_names(scope).count(name) != 1:
        return None
    for node in walk(scope, ast.stmt):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for part, value in _paired(target, node.value):
                    if is_name(part, name):
                        return value
    return None


def possible_values(scope: ast.AST, use: ast.Name) -> list[ast.expr]:
    """What a variable can have been given when it is read there. Unlike Influence, this heeds the order of lines."""
    values = [value for names, value in bindings(scope) if use.id in names and isinstance(value, ast.expr)]
    blocks = (
        block for node in ast.walk(scope) for field in ("body", "orelse") if (block := getattr(node, field, None))
    )
    certain = [
        statement
        for block in blocks
        if isinstance(block, list)
        for place, statement in enumerate(block)
        if isinstance(statement, ast.Assign) and use.id in stored_names(statement)
        if any(use in ast.walk(later) for later in block[place + 1 :])
    ]
    if not certain:
        return values
    last = max(certain, key=lambda statement: statement.lineno)
    loops = (loop for loop in ast.walk(scope) if isinstance(loop, ast.For | ast.While) and use in ast.walk(loop))
    end = max([use.lineno, *(loop.end_lineno or 0 for loop in loops if last not in ast.walk(loop))])
    return [value for value in values if last.lineno <= value.lineno <= end]


def is_name(node: ast.AST | None, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_constant(node: ast.AST | None, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value == value


def program_axis(module: Module, node: ast.AST) -> int | None:
    """1 for `tl.program_id(1)`, and -1 where the axis is not a literal."""
    if not isinstance(node, ast.Call) or language_call(module, node) != "program_id":
        return None
    axis = call_argument(node, 0, "axis")
    return axis.value if isinstance(axis, ast.Constant) and isinstance(axis.value, int) else -1


def lane_extent(module: Module, node: ast.AST) -> str | None:
    """ "BLOCK" for `tl.arange(0, BLOCK)`."""
    if isinstance(node, ast.Call) and language_call(module, node) == "arange":
        start, end = call_argument(node, 0, "start"), call_argument(node, 1, "end")
        if is_constant(start, 0) and isinstance(end, ast.Name):
            return end.id
    return None


def cast_parts(module: Module, node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The value and the dtype of `x.to(dtype)` or `tl.cast(x, dtype)`."""
    if not isinstance(node, ast.Call):
        return None
    if language_call(module, node) == "cast":
        value, dtype = call_argument(node, 0, "input"), call_argument(node, 1, "dtype")
    elif isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "cast"):
        value, dtype = node.func.value, call_argument(node, 0, "dtype")
    else:
        return None
    return (value, dtype) if value and dtype else None


def without_casts(module: Module, node: ast.expr) -> ast.expr:
    """An index without the casts that keep its value."""
    while (cast := cast_parts(module, node)) and module.origin(cast[1]) in INDEX_TYPES:
        node = cast[0]
    return node


def range_call(module: Module, loop: ast.For, unrolled: bool = False) -> ast.Call | None:
    """With `unrolled`, `tl.static_range` counts too."""
    call, kinds = loop.iter, ("range", "static_range") if unrolled else ("range",)
    is_range = isinstance(call, ast.Call) and (is_name(call.func, "range") or language_call(module, call) in kinds)
    return call if is_range and isinstance(call, ast.Call) else None


def accesses(module: Module, scope: ast.AST) -> Iterator[tuple[ast.Call, ast.expr | None, ast.expr | None]]:
    """Each load, store and atomic, with its pointer and its mask."""
    for call in walk(scope, ast.Call):
        name = language_call(module, call) or ""
        if name in MASK_POSITION or name.startswith("atomic_"):
            yield call, call_argument(call, 0, "pointer"), call_argument(call, MASK_POSITION.get(name, 2), "mask")
