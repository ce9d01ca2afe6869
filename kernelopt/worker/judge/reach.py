"""The statements that a candidate changes, each as a goal for the watch on its lines."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from kernelopt.jobs.records import WORKLOAD_NAMES, Edit, Subject, Unverified
from kernelopt.worker.files import FileStore
from kernelopt.worker.lines import Goal

BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# These compute nothing, and some of them compile to nothing.
INERT = (ast.Raise, ast.Pass, ast.Global, ast.Nonlocal, ast.Try)
LOOPS = (ast.For, ast.While)


class Changes:
    def __init__(self, files: FileStore, subject: Subject, edit: Edit, verified: Sequence[Edit]) -> None:
        self.goals: dict[Goal, ast.AST] = {}  # each to the block's owner, so that one finding can stand for a block
        self._in_kernels: set[Goal] = set()
        for path, name in edit.files.items():
            earlier = (each[path] for each in (subject.files, *(each.files for each in verified)) if path in each)
            nodes = (node for content in earlier for node in ast.walk(_parse(files.read(content))))
            known = {_essence(node) for node in nodes if isinstance(node, ast.stmt)}
            tree = _parse(files.read(name))
            self._helion_names = _helion_names(tree)
            self._gather(path, known, tree, None)

    def unverified(self, unmet: Iterable[Goal], kernels_watched: bool) -> tuple[Unverified, ...]:
        missed = {goal for goal in unmet if goal in self.goals and (kernels_watched or goal not in self._in_kernels)}
        found: list[Unverified] = []
        told: list[ast.AST] = []
        for goal in sorted(missed, key=lambda goal: (goal.path, goal.first, goal.loop_first)):
            owner = self.goals[goal]
            if goal.loop_first:
                if not any(other.first == goal.first and not other.loop_first for other in missed):
                    found.append(Unverified(goal.path, goal.loop_first, "this loop never ran twice"))
            elif not any(owner is each or owner in ast.walk(each) for each in told):
                told.append(owner)
                found.append(Unverified(goal.path, goal.first, "never ran"))
        return tuple(found)

    def _gather(self, path: str, known: set[str], owner: ast.AST, function: ast.FunctionDef | None) -> bool:
        """Adds the goals within `owner`, and says whether anything in it has changed."""
        changed = False
        for statement in _children(owner):
            if isinstance(statement, ast.FunctionDef):
                if function or statement.name not in WORKLOAD_NAMES:
                    gather = self._gather_traced if self._is_helion(statement) else self._gather
                    gather(path, known, statement, statement)
                continue
            new = function is not None and _computes(statement) and _essence(statement) not in known
            if new:
                self._add(Goal(path, *_own_lines(statement)), owner, function)
            new |= self._gather(path, known, statement, function)
            if new and isinstance(statement, LOOPS) and (first := _first_step(statement)):
                self._add(Goal(path, *_span(first), *_span(statement)), statement, function)
            changed |= new
        return changed

    def _is_helion(self, function: ast.FunctionDef) -> bool:
        called = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
        return any(ast.unparse(each).partition(".")[0] in self._helion_names for each in called)

    def _gather_traced(self, path: str, known: set[str], owner: ast.AST, function: ast.FunctionDef) -> bool:
        """In a Helion kernel a statement may leave no code of its own, so it has run if any of its block has."""
        changed = False
        for block in filter(None, (getattr(owner, name, None) for name in BLOCKS)):
            lines = (_span(block[0])[0], _span(block[-1])[1])
            in_loop = any(owner in ast.walk(each) for each in ast.walk(function) if isinstance(each, LOOPS))
            for statement in block:
                new = _computes(statement) and _essence(statement) not in known
                goals = [Goal(path, *lines)] * new
                new |= self._gather_traced(path, known, statement, function)
                # The outermost loop is the grid, each turn of which is a program of its own.
                if (
                    new
                    and in_loop
                    and isinstance(statement, LOOPS)
                    and _first_step(statement)
                    and _goes_round(statement)
                ):
                    body = (_span(statement.body[0])[0], _span(statement.body[-1])[1])
                    goals.append(Goal(path, *body, *_span(statement)))
                for goal in goals:
                    self.goals[goal] = statement if goal.loop_first else owner
                    self._in_kernels.update([goal] * in_loop)
                changed |= new
        return changed

    def _add(self, goal: Goal, owner: ast.AST, function: ast.FunctionDef | None) -> None:
        self.goals[goal] = owner
        if function and any("jit" in ast.unparse(decorator) for decorator in function.decorator_list):
            self._in_kernels.add(goal)


def _parse(content: bytes) -> ast.Module:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _helion_names(tree: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (getattr(node, "module", None) or alias.name).partition(".")[0] == "helion":
                names.add(alias.asname or alias.name.partition(".")[0])
    return names


def _goes_round(loop: ast.For | ast.While) -> bool:
    """Helion unrolls a loop over a static range or a sequence, which leaves no turns to count."""
    match loop:
        case ast.For(iter=ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
            return name in ("tile", "jagged_tile", "grid", "range")
    return isinstance(loop, ast.While)


def _children(owner: ast.AST) -> Iterator[ast.AST]:
    return (child for block in BLOCKS for child in getattr(owner, block, ()))


def _computes(statement: ast.AST) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    is_declaration = isinstance(statement, ast.AnnAssign) and statement.value is None
    return isinstance(statement, ast.stmt) and not (isinstance(statement, INERT) or is_text or is_declaration)


def _essence(statement: ast.AST) -> str:
    """A statement without its place, and without the blocks under it."""
    parts = (value for name, value in ast.iter_fields(statement) if name not in BLOCKS)
    flat = (each for part in parts for each in (part if isinstance(part, list) else [part]))
    return repr([type(statement), *(ast.dump(each) if isinstance(each, ast.AST) else each for each in flat)])


def _span(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "end_lineno", 0)


def _own_lines(statement: ast.AST) -> tuple[int, int]:
    first, last = _span(statement)
    inner = next(_children(statement), None)
    return first, max(first, _span(inner)[0] - 1) if inner else last


def _first_step(loop: ast.For | ast.While) -> ast.stmt | None:
    """None for a loop on one line, whose turns cannot be told apart."""
    return next((step for step in loop.body if _computes(step) and step.lineno > loop.lineno), None)
