"""Writes new launch parameters at the launch. Shared helpers and values that the launcher returns stay as they are."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kernelopt.source.module import Splice, fresh_name, stored_names, walk
from kernelopt.tuner.flow import is_name
from kernelopt.tuner.site import Site
from kernelopt.tuner.tiles import Tile, extents, own_literal

# From the grid's axes and each new argument's text, to the new axes.
Regrid = Callable[[list[str], Mapping[str, str]], list[str]]


@dataclass(frozen=True)
class LaunchChange:
    values: dict[str, int] = field(default_factory=dict)
    # What a parameter is where the condition fails, if the launch does not pass it now.
    fallbacks: dict[str, int] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)  # arguments that hold whatever the condition
    conditions: tuple[str, ...] = ()
    regrid: Regrid | None = None

    def __or__(self, other: "LaunchChange") -> "LaunchChange":
        return LaunchChange(
            self.values | other.values,
            self.fallbacks | other.fallbacks,
            self.extra | other.extra,
            tuple(dict.fromkeys(self.conditions + other.conditions)),
            self.regrid or other.regrid,
        )


def size_conditions(site: Site) -> tuple[str, ...]:
    """Where a block's size follows the input, what was tuned for one size is no guide to another."""
    arguments = ((site.launch.argument(name), site.number(name)) for name in extents(site))
    return tuple(
        f"{site.module.operand(node)} == {value}" for node, value in arguments if node and not site.is_fixed(node)
    )


def width_conditions(site: Site) -> tuple[str, ...]:
    """Tiles that fill shared memory with 16-bit values would not fit there with wider ones."""
    tensor = site.launch.argument(site.seen.largest or "")
    if site.seen.itemsize >= 4 or not isinstance(tensor, ast.Name | ast.Attribute):
        return ()
    return (f"{site.module.source(tensor)}.element_size() <= {site.seen.itemsize}",)


def cdiv(site: Site, count: str, size: str) -> str:
    triton = site.module.spelling("triton")
    return f"{triton}.cdiv({count}, {size})" if triton else f"-(-({count}) // ({size}))"


def edit_launch(site: Site, change: LaunchChange, tiles: Sequence[Tile]) -> list[Splice]:
    module, launch = site.module, site.launch
    by_name = {tile.name: tile for tile in tiles if tile.name in change.values}
    regridded = change.regrid is not None or any(tile.grid_uses for tile in by_name.values())
    statement = _statement_of(site, launch.call)
    grid = _own_grid(site, statement, change.conditions) if regridded else launch.grid
    splices, condition = _name_condition(site, change, regridded, _statement_of(site, grid))

    texts: dict[str, str] = {}
    added, packed = [f"{name}={text}" for name, text in change.extra.items()], []
    unpacked = [keyword.value for keyword in launch.call.keywords if keyword.arg is None]
    for name, value in change.values.items():
        argument = launch.argument(name)
        old = module.source(argument) if argument else str(change.fallbacks.get(name, site.number(name)))
        old = module.operand(argument) if isinstance(argument, ast.IfExp) or (argument and "\n" in old) else old
        texts[name] = f"{value} if {condition} else {old}" if condition else str(value)
        literal = by_name[name].variable if name in by_name else None if condition else _option_literal(site, name)
        if literal:
            splices.append(module.replace(literal, str(value)))
        elif argument:
            splices.append(module.replace(argument, texts[name]))
        elif unpacked and name in site.seen.arguments:
            packed.append(f'"{name}": {value}')
        else:
            added.append(f"{name}={texts[name]}")
    if packed:
        old, new = module.operand(unpacked[-1]), ", ".join(packed)
        merged = f"{{**{old}, {new}}}"
        splices.append(module.replace(unpacked[-1], f"({merged} if {condition} else {old})" if condition else merged))
    if added:
        splices.append(module.append_arguments(launch.call, added))
    if regridded:
        splices.append(module.replace(grid, _new_grid(site, change, by_name, texts)))
    return splices


def _option_literal(site: Site, name: str) -> ast.expr | None:
    return own_literal(site, name) if name in ("num_warps", "num_stages") else None


def _statement_of(site: Site, node: ast.AST) -> ast.stmt:
    around = [each for each in walk(site.launch.launcher or site.module.tree, ast.stmt) if node in ast.walk(each)]
    return around[-1]


def _own_grid(site: Site, statement: ast.stmt, conditions: tuple[str, ...]) -> ast.expr:
    """Where to write the grid: in its variable if that serves this launch alone and is set just above it."""
    grid, launcher = site.launch.grid, site.launch.launcher
    definition = site.resolved(grid)
    if definition is grid or launcher is None or not isinstance(grid, ast.Name):
        return grid
    if sum(is_name(node, grid.id) for node in ast.walk(launcher)) > 2:
        return grid
    between = [node for node in walk(launcher, ast.stmt) if definition.lineno <= node.lineno < statement.lineno]
    rebound = {name for node in between for name in stored_names(node)}
    wanted = {name.id for name in walk(site.launch.call, ast.Name)} - {grid.id}
    nested = _statement_of(site, definition).col_offset > statement.col_offset
    return grid if rebound & wanted or (conditions and nested) else definition


def _name_condition(site: Site, change: LaunchChange, regridded: bool, first: ast.stmt) -> tuple[list[Splice], str]:
    """A condition that is needed more than once gets a variable."""
    condition = " and ".join(change.conditions) if change.values else ""
    if not condition or (len(change.values) == 1 and not regridded) or not site.module.starts_its_line(first):
        return [], condition
    name = fresh_name("tuned", site.launch.launcher or site.module.tree)
    return [site.module.lines_before(first, [f"{name} = {condition}"])], name


def _new_grid(site: Site, change: LaunchChange, tiles: Mapping[str, Tile], texts: Mapping[str, str]) -> str:
    module, axes = site.module, site.grid_axes or []
    whole = {node for axis in axes for call in walk(axis, ast.Call) for node in call.args}
    splices = [
        module.replace(use, texts[name] if use in whole or texts[name].isdigit() else f"({texts[name]})")
        for name, tile in tiles.items()
        for use in tile.grid_uses
    ]
    grid = site.resolved(site.launch.grid)
    if change.regrid is None:
        return module.source(grid, splices)
    new_axes = change.regrid([module.source(axis) for axis in axes], texts)
    return f"({', '.join(new_axes)}{',' * (len(new_axes) == 1)})"
