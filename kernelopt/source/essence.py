"""The part of a file that some names depend on, without its comments, docstrings and formatting."""

import ast
import functools
from collections.abc import Iterable
from dataclasses import dataclass

from kernelopt.source.module import Module, walk

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Statement:
    """One at the top level. Lines count from 1."""

    first_line: int
    last_line: int
    binds: frozenset[str]  # none for one that may change anything, such as a call
    uses: frozenset[str]  # attributes too, since `module.name` uses another file's name
    essence: str


@functools.lru_cache(maxsize=256)
def statements(text: str) -> tuple[Statement, ...]:
    """Raises if the text does not parse."""
    tree = Module(text).tree
    found = []
    for node in tree.body:
        if _is_text(node) or (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            continue
        uses: set[str] = set()
        for inner in walk(node, ast.AST):
            if isinstance(inner, DEFINITIONS):
                inner.body = [each for each in inner.body if not _is_text(each)]
            elif isinstance(inner, ast.Name | ast.Attribute):
                uses.add(inner.id if isinstance(inner, ast.Name) else inner.attr)
            elif isinstance(inner, ast.alias):
                uses.add(inner.name)
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        found.append(Statement(first, node.end_lineno or first, _binds(node), frozenset(uses), ast.dump(node)))
    return tuple(found)


def needed(text: str, names: Iterable[str]) -> list[Statement]:
    """The statements that bind these names, those that they need in turn, and those that may change anything."""
    everything, wanted = statements(text), set(names)
    while True:
        found = [each for each in everything if not each.binds or each.binds & wanted]
        more = wanted.union(*(each.uses for each in found))
        if more == wanted:
            return found
        wanted = more


def users(text: str, name: str) -> set[str]:
    """The name, and the top-level names whose definitions mention it."""
    return {name}.union(*(each.binds for each in statements(text) if name in each.uses))


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _binds(node: ast.stmt) -> frozenset[str]:
    if isinstance(node, DEFINITIONS):
        return frozenset([node.name])
    if isinstance(node, ast.Import | ast.ImportFrom):
        return frozenset((alias.asname or alias.name).partition(".")[0] for alias in node.names) - {"*"}
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    names = [each for target in targets for each in (target.elts if isinstance(target, ast.Tuple) else [target])]
    plain = [each.id for each in names if isinstance(each, ast.Name)]
    return frozenset(plain if len(plain) == len(names) else ())
