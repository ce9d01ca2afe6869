"""Which of a function's values depend on which. It ignores the order of statements, so it errs toward "depends"."""

import ast
from collections.abc import Callable, Iterator

from kernelopt.source.kernels import call_argument, language_call
from kernelopt.source.module import Module, stored_names, walk

MASK_POSITION = {"load": 1, "store": 2}


class Influence:
    """All that depends on the nodes for which `is_source` holds."""

    def __init__(self, scope: ast.AST, is_source: Callable[[ast.AST], bool]) -> None:
        self._is_source = is_source
        self.names: set[str] = set()
        pending = list(bindings(scope))
        while reached := [binding for binding in pending if self.reaches(binding[1])]:
            self.names.update(name for names, _ in reached for name in names)
            pending = [binding for binding in pending if binding not in reached]

    def reaches(self, node: ast.AST | None) -> bool:
        return node is not None and any(
            self._is_source(inner) or (isinstance(inner, ast.Name) and inner.id in self.names)
            for inner in ast.walk(node)
        )


def bindings(scope: ast.AST) -> Iterator[tuple[list[str], ast.expr]]:
    """Each assignment and loop, as the names that it binds and the expression that they come from."""
    for node in walk(scope, ast.stmt):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                if (
                    isinstance(target, ast.Tuple)
                    and isinstance(node.value, ast.Tuple)
                    and len(target.elts) == len(node.value.elts)
                ):
                    yield from zip(map(stored_names, target.elts), node.value.elts, strict=True)
                else:
                    yield stored_names(target), node.value
        elif isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
            yield stored_names(node.target), node.value
        elif isinstance(node, ast.For):
            yield stored_names(node.target), node.iter


def only_definition(scope: ast.AST, name: str) -> ast.expr | None:
    """The expression that a name stands for, if one plain assignment is all that binds it."""
    parameters = {arg.arg for arg in walk(scope.args, ast.arg)} if isinstance(scope, ast.FunctionDef) else set()
    if name in parameters or stored_names(scope).count(name) != 1:
        return None
    for node in walk(scope, ast.stmt):
        if isinstance(node, ast.Assign | ast.AnnAssign) and name in stored_names(node):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            unpacked = isinstance(target, ast.Tuple)
            return next(
                (v for names, v in bindings(node) if names == [name] and not (unpacked and v is node.value)), None
            )
    return None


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


def range_call(module: Module, loop: ast.For) -> ast.Call | None:
    call = loop.iter
    return (
        call
        if isinstance(call, ast.Call) and (is_name(call.func, "range") or language_call(module, call) == "range")
        else None
    )


def accesses(module: Module, scope: ast.AST) -> Iterator[tuple[ast.Call, ast.expr | None, ast.expr | None]]:
    """Each load, store and atomic, with its pointer and its mask."""
    for call in walk(scope, ast.Call):
        name = language_call(module, call) or ""
        if name in MASK_POSITION or name.startswith("atomic_"):
            yield call, call_argument(call, 0, "pointer"), call_argument(call, MASK_POSITION.get(name, 2), "mask")
