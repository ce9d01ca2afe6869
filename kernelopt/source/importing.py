"""Writes imports."""

import ast
import posixpath
from collections.abc import Iterator

from kernelopt.source.project import Namespace, Project


def single_imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that the statement binds, with a line that imports it alone."""
    for alias in node.names:
        single = (
            ast.Import([alias]) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, [alias], node.level)
        )
        yield (alias.asname or alias.name).partition(".")[0], ast.unparse(single) + "\n"


def import_line(project: Project, path: str, source: str, name: str) -> str | None:
    """Gives the file at `path` a name of another, by the way that it already has to that file or to its package.

    Under another spelling, the same file might be missing from the user's path, or be loaded twice.
    """
    stem, ways = source.removesuffix(".py").removesuffix("/__init__"), []
    for dots, dotted in _modules(project, path):
        space = project.named(path, dotted, dots)
        parts = dotted.split(".") if dotted else []
        folder = space.stem if isinstance(space, Namespace) else None
        while folder is not None and (parts or dots):
            if f"{stem}/".startswith(f"{folder}/"):
                rest = stem[len(folder) :].split("/")[1:]
                ways.append((len(rest), "." * dots + ".".join([*parts, *rest])))
                break
            folder, parts = posixpath.dirname(folder) if parts else None, parts[:-1]
    return f"from {min(ways)[1]} import {name}\n" if ways else None


def _modules(project: Project, path: str) -> Iterator[tuple[int, str]]:
    """The modules that a file's imports name, each as its leading dots and the rest."""
    for node in ast.walk(project.module(path).tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module or ""
