"""Deals a reply's definitions out to the files that the model was shown, with the imports that each then needs."""

import ast
from collections.abc import Iterator

from kernelopt.agents.excerpt import Excerpt, Part
from kernelopt.errors import KernelOptError
from kernelopt.source.entries import top_level_names
from kernelopt.source.importing import import_line, single_imports
from kernelopt.source.kernels import find_kernels
from kernelopt.source.module import Module, stored_names, walk

IMPORTS = (ast.Import, ast.ImportFrom)


def routed(excerpt: Excerpt, reply: Module, definitions: list[ast.stmt]) -> dict[str, tuple[list[str], list[ast.stmt]]]:
    """By file, its imports as lines and its share of the definitions."""
    offered = [each for node in reply.tree.body if isinstance(node, IMPORTS) for each in single_imports(node)]
    if len(excerpt.parts) == 1:
        return {excerpt.parts[0].path: ([line for _, line in offered], definitions)}
    places = _places(excerpt, reply, definitions)
    shares = {part.path: [node for node in definitions if places.get(node) is part] for part in excerpt.parts}
    return {part.path: (list(_imports(excerpt, part, shares, offered)), shares[part.path]) for part in excerpt.parts}


def _places(excerpt: Excerpt, reply: Module, definitions: list[ast.stmt]) -> dict[ast.stmt, Part]:
    """A definition goes where its name is. A new one goes to its users, or to the kernels if those are in two files."""
    home, found = excerpt.parts[0], dict[ast.stmt, Part]()
    # The reply need not repeat the import of triton.
    tops = [node for part in excerpt.parts for node in part.module.tree.body if isinstance(node, IMPORTS)]
    kernels = {kernel.name for kernel in find_kernels(Module("\n".join([*map(ast.unparse, tops), reply.text])))}
    for node in definitions:
        names = _bound(node)
        owners = [part for part in excerpt.parts if names & part.editable]
        owners += [part for part in excerpt.parts if names & top_level_names(part.module) - part.module.imports.keys()]
        if owners or names & kernels:
            found[node] = owners[0] if owners else home
    new = [node for node in definitions if node not in found]
    for node in new * len(new):  # enough rounds for the longest chain of new definitions
        users = [part for user, part in found.items() if user is not node and _bound(node) & _free(user)]
        if users:
            found[node] = users[0] if all(part is users[0] for part in users) else home
    return found


def _imports(
    excerpt: Excerpt, part: Part, shares: dict[str, list[ast.stmt]], offered: list[tuple[str, str]]
) -> Iterator[str]:
    home, present = excerpt.parts[0], top_level_names(part.module)
    at_home = (top_level_names(home.module) - home.module.imports.keys()).union(*map(_bound, shares[home.path]))
    needed = set().union(*map(_free, shares[part.path])).difference(*map(_bound, shares[part.path]))
    elsewhere = dict(
        each
        for other in excerpt.parts
        for node in other.module.tree.body
        if isinstance(node, IMPORTS) and not getattr(node, "level", 0)
        for each in single_imports(node)
    )
    yield from (line for name, line in offered if name == "*" or name in needed - at_home)
    for name in sorted(needed - present):
        if name in at_home:
            yield _from_home(excerpt, part, name)
        elif name in dict(offered):
            continue
        elif name in elsewhere:
            yield elsewhere[name]
        elif owner := next((other for other in excerpt.parts if name in top_level_names(other.module)), None):
            raise KernelOptError(
                f"{name} belongs to {owner.module.name}, and {part.module.name} cannot use it: pass it as an argument"
            )


def _from_home(excerpt: Excerpt, part: Part, name: str) -> str:
    if line := import_line(excerpt.project, part.path, excerpt.parts[0].path, name):
        return line
    raise KernelOptError(f"{part.module.name} has no import through which it could reach {name}")


def _bound(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else set(stored_names(node))


def _free(node: ast.stmt) -> set[str]:
    """The names that it takes from its file."""
    own = {*stored_names(node), *(arg.arg for arg in walk(node, ast.arg))}
    own.update((alias.asname or alias.name).partition(".")[0] for alias in walk(node, ast.alias))
    own.update(inner.name for inner in walk(node, ast.FunctionDef) if inner is not node)
    return {name.id for name in walk(node, ast.Name)} - own
