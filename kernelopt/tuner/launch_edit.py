"""Writes new launch parameters at the launch. Shared helpers and values that the launcher returns stay as they are."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kernelopt.jobs.pins import OPTIONS
from kernelopt.source.module import Splice, fresh_name, names_in, walk
from kernelopt.tuner.arguments import unpacked
from kernelopt.tuner.grid import GridUse, grid_parts
from kernelopt.tuner.grid_edit import GridEdit
from kernelopt.tuner.site import Site
from kernelopt.tuner.tiles import Tile
from kernelopt.tuner.variables import own_literal

# From the grid's axes and each new argument's text, to the new axes.
Regrid = Callable[[list[str], Mapping[str, str]], list[str]]
COMMA = re.compile(r"[ \t]*,[ \t]*")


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


def cdiv(site: Site, count: str, size: str) -> str:
    function = site.caller.spelling("triton.cdiv")
    return f"{function}({count}, {size})" if function else f"-(-({count}) // ({size}))"


def edit_launch(site: Site, change: LaunchChange, tiles: Sequence[Tile], alone: bool = False) -> list[Splice]:
    """With `alone`, nothing outside the launch's own statement changes."""
    module, launch = site.caller, site.launch
    by_name = {tile.name: tile for tile in tiles if tile.name in change.values}
    uses = {use: name for name, tile in by_name.items() for use in tile.grid_uses}
    nodes = [use.node for use in uses]
    grid = GridEdit(site, nodes, _grid_needs(site, change), alone) if uses or change.regrid else None
    splices, condition = _name_condition(site, change, grid)

    texts: dict[str, str] = {}
    added, packed = [f"{name}={text}" for name, text in change.extra.items()], []
    for name, value in change.values.items():
        argument = launch.argument(name)
        old = module.source(argument) if argument else str(change.fallbacks.get(name, site.number(name)))
        old = module.operand(argument) if isinstance(argument, ast.IfExp) or (argument and "\n" in old) else old
        texts[name] = f"{value} if {condition} else {old}" if condition else str(value)
        free = not (condition or alone) and name not in site.extents
        literal = by_name[name].variable if name in by_name else own_literal(site, name) if free else None
        if literal:
            splices.append(module.replace(literal, str(value)))
        elif argument:
            splices.append(module.replace(argument, texts[name]))
        elif unpacked(site) and name in (*OPTIONS, *site.kernel.parameters):
            # Another call's dict may hold it, even if the timed one did not.
            packed.append(f'"{name}": {value}')
        else:
            added.append(f"{name}={texts[name]}")
    splices += _merged(site, packed, condition) if packed else []
    splices += [module.append_arguments(launch.call, added)] if added else []
    if grid and change.regrid:
        splices += grid.with_axes(change.regrid([module.source(axis) for axis in site.grid_axes or []], texts))
    elif grid:
        splices += grid.with_texts(
            {use.node: _in_grid(site, use, change.values[name], condition) for use, name in uses.items()}
        )
    return splices


def _grid_needs(site: Site, change: LaunchChange) -> set[str]:
    """The variables that a new grid may read and the old one does not."""
    needs = {name for condition in change.conditions for name in names_in(ast.parse(condition))}
    return needs | (names_in(site.launch.call) - names_in(site.launch.grid) if change.regrid else set())


def _name_condition(site: Site, change: LaunchChange, grid: GridEdit | None) -> tuple[list[Splice], str]:
    """A condition that is needed more than once gets a variable."""
    condition = " and ".join(change.conditions) if change.values else ""
    statement = site.statement_of(site.launch.call)
    first = grid.first_statement if grid else statement
    # In a lambda or a comprehension, the launch has variables that the line above it lacks.
    plain = getattr(statement, "value", None) is site.launch.call and site.caller.starts_its_line(first)
    if not condition or (len(change.values) == 1 and not grid) or not plain:
        return [], condition
    name = fresh_name("tuned", site.launch.launcher or site.caller.tree)
    return [site.caller.lines_before(first, [f"{name} = {condition}"])], name


def _merged(site: Site, entries: list[str], condition: str) -> list[Splice]:
    """One dict in place of all that the launch unpacks, since a key that came twice would be an error."""
    module, (*earlier, last) = site.caller, unpacked(site)
    old = ", ".join(f"**{module.operand(keyword.value)}" for keyword in (*earlier, last))
    merged, unchanged = f"{{{old}, {', '.join(entries)}}}", f"{{{old}}}" if earlier else module.operand(last.value)
    splices = [module.replace(last.value, f"({merged} if {condition} else {unchanged})" if condition else merged)]
    for keyword in earlier:
        comma = COMMA.match(module.text, module.stop(keyword))
        splices.append(Splice(module.start(keyword), comma.end() if comma else module.stop(keyword), ""))
    return splices


def _in_grid(site: Site, use: GridUse, value: int, condition: str) -> str:
    if not condition:
        return str(value - use.less)
    old = site.caller.operand(use.node) if isinstance(use.node, ast.IfExp) else site.caller.source(use.node)
    text = f"{value - use.less} if {condition} else {old}"
    calls = (call for part in grid_parts(site) for call in walk(part, ast.Call))
    whole = any(use.node in (*call.args, *(keyword.value for keyword in call.keywords)) for call in calls)
    return text if whole else f"({text})"
