"""Reads how a launch's grid depends on a parameter."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from kernelopt.source.module import names_in, same, walk
from kernelopt.tuner.arithmetic import constant_value, divisions
from kernelopt.tuner.flow import is_constant, is_name
from kernelopt.tuner.site import Site


@dataclass(frozen=True)
class GridUse:
    node: ast.expr
    less: int = 0  # 1 for the 127 of `(n + 127) // 128`


def grid_parts(site: Site, tops: Sequence[ast.expr] = ()) -> list[ast.AST]:
    """The grid, or some of its axes, and the definitions of the launcher's variables and functions behind it."""
    found: list[ast.AST] = [*tops] or [site.launch.grid]
    functions = {node.name: node for node in walk(site.launch.launcher or ast.Pass(), ast.FunctionDef)}
    for node in found:  # it grows as it is read
        for name in walk(node, ast.Name):
            definition = functions.get(name.id) or site.resolved(name)
            if definition is not name and definition not in found:
                found.append(definition)
    return found


def meta_reads(site: Site, name: str) -> list[ast.expr]:
    """Each `meta["BLOCK"]`, where `meta` is what Triton passes to the grid's function."""
    function = next((part for part in grid_parts(site)[:2] if not isinstance(part, ast.Name)), None)
    if not isinstance(function, ast.Lambda | ast.FunctionDef):
        return []
    return [
        node
        for meta in [*function.args.posonlyargs, *function.args.args][:1]
        for node in walk(function, ast.Subscript)
        if is_name(node.value, meta.arg) and is_constant(node.slice, name)
    ]


def mentions(parts: Sequence[ast.AST], argument: ast.expr) -> list[ast.expr]:
    return [node for part in parts for node in walk(part, ast.expr) if same(node, argument) and _is_read(node)]


def _is_read(node: ast.expr) -> bool:
    return not isinstance(getattr(node, "ctx", None), ast.Store)


def rounds_down(site: Site, sizes: Sequence[ast.expr]) -> bool:
    return any(
        not division.rounds_up and any(node in sizes for node in ast.walk(division.divisor))
        for part in grid_parts(site)
        for division in divisions(part)
    )


def is_read_once(site: Site, name: ast.Name) -> bool:
    """Whether a variable's value goes nowhere but here."""
    definition = site.statement_of(site.resolved(name))
    chained = isinstance(definition, ast.Assign) and len(definition.targets) > 1
    return not chained and sum(is_name(node, name.id) for node in ast.walk(site.launch.launcher or name)) == 2


def intermediates(site: Site, top: ast.expr) -> dict[ast.Name, ast.expr]:
    """The variables that nothing but this part of the grid reads, each with its definition."""
    found: dict[ast.Name, ast.expr] = {}
    parts = [top]
    for part in parts:  # it grows as it is read
        for name in walk(part, ast.Name):
            definition = site.resolved(name)
            if definition is name or name in found or not is_read_once(site, name):
                continue
            if site.is_unchanged_since(definition, names_in(definition)):
                found[name] = definition
                parts.append(definition)
    return found


def grid_uses(site: Site, argument: ast.expr, axes: Sequence[ast.expr]) -> tuple[GridUse, ...]:
    """What stands for the argument in these axes. Nothing, unless all of it can be rewritten."""
    if not axes:
        return ()
    editable = [*axes, *(definition for axis in axes for definition in intermediates(site, axis).values())]
    uses = _uses(editable, argument)
    return uses if len(uses) == len(_uses(grid_parts(site, axes), argument)) else ()


def _uses(parts: Sequence[ast.AST], argument: ast.expr) -> tuple[GridUse, ...]:
    value = constant_value(argument)
    if value is None:
        return tuple(map(GridUse, mentions(parts, argument)))
    # The same number may mean something else, so it counts only where it makes a count of tiles.
    return tuple(
        GridUse(node, value - (constant_value(node) or 0))
        for part in parts
        for division in divisions(part)
        if division.rounds_up and constant_value(division.divisor) == value
        for node in (division.divisor, division.padding)
        if node
    )
