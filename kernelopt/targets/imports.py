"""Which of the project's files a file imports, as far as its text shows."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from kernelopt.targets.trees import Tree

T = TypeVar("T")
INSTALLED = ("site-packages", "dist-packages")


class _Import(NamedTuple):
    dots: int
    module: str
    names: tuple[str, ...]


def imported_files(
    file: Path, content: bytes, roots: Sequence[Path], tree: Tree, only_relative: bool = False
) -> Iterator[Path]:
    # Another library that is installed beside this one is the worker's to import, not part of the project.
    ours = [] if only_relative else [root for root in roots if root.name not in INSTALLED]

    def find(dots: int, name: str) -> Path | None:
        for root in file.parents[dots - 1 : dots] if dots else ours:
            stem = root.joinpath(*name.split("."))
            for each in (stem / "__init__.py", *([stem.with_suffix(".py")] if name else [])):
                if tree.offers(each, file) and any(map(each.is_relative_to, roots)):
                    return each
        return None

    for dots, module, names in _imports(content):
        inner = [find(dots, f"{module}.{name}".lstrip(".")) for name in names]
        # `from package import module` takes nothing from the package's own file, which may import all the rest.
        outer = None if inner and all(inner) else find(dots, module)
        yield from filter(None, [outer, *inner])


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    found: set[T] = set()
    pending = list(starts)
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += following(each)
    return found


@functools.lru_cache(maxsize=4096)  # two versions of a package have most of their files in common
def _imports(content: bytes) -> tuple[_Import, ...]:
    try:
        statements: list[ast.AST] = list(ast.parse(content).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()  # it matters only if something imports this file, and then the worker says why it cannot
    found: list[_Import] = []
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            found += [_Import(0, alias.name, ()) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found.append(_Import(node.level, node.module or "", tuple(alias.name for alias in node.names)))
        else:
            statements += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return tuple(found)
