"""Finds the block sizes that can change without changing what a kernel computes.

A block that must hold a whole row cannot, and looks just the same at the launch. So a size counts as a tile only if
the kernel steps by it in a loop, or multiplies a program id by it while the grid follows.
"""

import ast
from dataclasses import dataclass

from kernelopt.source.kernels import call_argument, language_calls
from kernelopt.source.module import names_in, same, stored_names, walk
from kernelopt.tuner.flow import Influence, accesses, is_name, lane_extent, only_definition, program_axis, range_call
from kernelopt.tuner.site import Site


@dataclass(frozen=True)
class Tile:
    name: str
    value: int
    across_programs: bool  # else only across a loop's iterations
    # Without masks, a kernel is right for multiples of its tile. Smaller tiles keep that; larger ones do not.
    may_grow: bool
    grid_uses: tuple[ast.expr, ...] = ()  # the nodes of the grid that stand for it
    variable: ast.expr | None = None  # the literal that a variable of the launcher gets, if that is ours to change


def extents(site: Site) -> list[str]:
    """The constexpr parameters that give a block its shape."""
    module = site.module
    found: set[str | None] = set()
    for kernel in (site.kernel, *site.helpers.values()):
        found.update(lane_extent(module, call) for call in walk(kernel.node, ast.Call))
        for call in language_calls(module, kernel.node, "make_block_ptr", "make_tensor_descriptor"):
            position = 4 if "make_block_ptr" in ast.unparse(call.func) else 3
            found.update(names_in(call_argument(call, position, "block_shape") or ast.Pass()))
    return [name for name in site.kernel.constexprs if name in found and site.number(name)]


def find_tiles(site: Site, guarded: bool) -> list[Tile]:
    """`guarded` says that new values will hold only under a condition, which a variable's literal cannot express."""
    return [tile for name in extents(site) if (tile := _as_tile(site, name, guarded))]


def _as_tile(site: Site, name: str, guarded: bool) -> Tile | None:
    value, axes, stepped = site.number(name) or 0, _program_axes(site, name), _steps_a_loop(site, name)
    if value & (value - 1) or not (axes or stepped):
        return None
    argument, masked = site.launch.argument(name), _is_masked(site, name)
    grid = _grid_expressions(site)
    if not axes or any(_reads_meta(node, name) for node in grid):
        floored = _rounds_down(grid, [node for top in grid for node in walk(top, ast.expr) if _is_meta(node, name)])
        return Tile(
            name, value, bool(axes), masked and not floored, variable=None if guarded else own_literal(site, name)
        )
    if argument is None:
        return None
    mentions = [node for top in grid for node in walk(top, ast.expr) if same(node, argument)]
    may_grow = masked and not _rounds_down(grid, mentions)
    if mentions and not guarded and (literal := own_literal(site, name)):
        return Tile(name, value, True, may_grow, variable=literal)
    if uses := _uses_in_grid(site, name, argument, axes):
        return Tile(name, value, True, may_grow, grid_uses=uses)
    # A grid-stride loop is right under any grid.
    return Tile(name, value, True, masked) if stepped and site.uses("num_programs") else None


def _program_axes(site: Site, name: str) -> set[int]:
    kernel, module = site.kernel.node, site.module
    factors = [
        other
        for product in walk(kernel, ast.BinOp)
        for one, other in ((product.left, product.right), (product.right, product.left))
        if isinstance(product.op, ast.Mult) and is_name(one, name)
    ]
    lanes = Influence(kernel, lambda node: lane_extent(module, node) is not None)
    scalars = [factor for factor in factors if not lanes.reaches(factor)]
    ids = {axis: Influence(kernel, lambda node, axis=axis: program_axis(module, node) == axis) for axis in range(3)}  # type: ignore[misc]
    return {axis for axis, influence in ids.items() if any(map(influence.reaches, scalars))}


def _steps_a_loop(site: Site, name: str) -> bool:
    def counts_tiles(node: ast.AST) -> bool:
        return node in divisions

    kernels = [site.kernel.node, *(helper.node for helper in site.helpers.values())]
    for kernel in kernels:
        divisions = [call for call in language_calls(site.module, kernel, "cdiv") if is_name(call.args[-1], name)]
        counts, sizes = Influence(kernel, counts_tiles), Influence(kernel, lambda node: is_name(node, name))
        ranges = filter(None, (range_call(site.module, loop) for loop in walk(kernel, ast.For)))
        if any(
            counts.reaches(call) or (len(call.args) == 3 and _is_step(call.args[2], name, kernel, sizes))
            for call in ranges
        ):
            return True
    return False


def _is_step(step: ast.expr, name: str, kernel: ast.FunctionDef, sizes: Influence) -> bool:
    return name in names_in(step) or (isinstance(step, ast.Name) and sizes.reaches(only_definition(kernel, step.id)))


def _is_masked(site: Site, name: str) -> bool:
    module = site.module
    for kernel in (site.kernel.node, *(helper.node for helper in site.helpers.values())):
        lanes = Influence(kernel, lambda node: lane_extent(module, node) == name)
        wraps = [node for node in walk(kernel, ast.BinOp) if isinstance(node.op, ast.Mod) and lanes.reaches(node.left)]
        wrapped = Influence(kernel, wraps.__contains__)
        blocks = Influence(kernel, language_calls(module, kernel, "make_block_ptr").__contains__)
        for call, pointer, mask in accesses(module, kernel):
            if lanes.reaches(pointer) and not (lanes.reaches(mask) or wrapped.reaches(pointer)):
                return False
            if blocks.reaches(pointer) and not any(keyword.arg == "boundary_check" for keyword in call.keywords):
                return False
    return True


def _grid_expressions(site: Site) -> list[ast.AST]:
    """The grid, and the definitions of the launcher's variables and functions that it is made from."""
    found: list[ast.AST] = [site.launch.grid]
    functions = {node.name: node for node in walk(site.launch.launcher or ast.Pass(), ast.FunctionDef)}
    for node in found:  # it grows as it is read
        for name in walk(node, ast.Name):
            definition = functions.get(name.id) or site.resolved(name)
            if definition is not name and definition not in found:
                found.append(definition)
    return found


def _is_meta(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and node.slice.value == name


def _reads_meta(node: ast.AST, name: str) -> bool:
    return any(_is_meta(inner, name) for inner in ast.walk(node))


def _rounds_down(grid: list[ast.AST], mentions: list[ast.expr]) -> bool:
    divisions = (node for top in grid for node in walk(top, ast.BinOp) if isinstance(node.op, ast.FloorDiv))
    return any(
        node.right in mentions and not any(inner in mentions for inner in ast.walk(node.left)) for node in divisions
    )


def _uses_in_grid(site: Site, name: str, argument: ast.expr, axes: set[int]) -> tuple[ast.expr, ...]:
    """The divisors in the grid that are this parameter's, where that is certain."""
    grid = site.grid_axes or []
    twins = [other for other in extents(site) if (value := site.launch.argument(other)) and same(value, argument)]
    if len(axes) == 1 and min(axes) < len(grid) and all(_program_axes(site, t) != axes for t in twins if t != name):
        grid = [grid[min(axes)]]
    elif len(twins) > 1:
        return ()
    if isinstance(argument, ast.Constant):
        # `(n + 1023) // 1024` hides the size in a second literal, so only cdiv will do.
        calls = (call for axis in grid for call in walk(axis, ast.Call) if ast.unparse(call.func).endswith("cdiv"))
        return tuple(call.args[1] for call in calls if len(call.args) == 2 and same(call.args[1], argument))
    return tuple(node for axis in grid for node in walk(axis, ast.expr) if same(node, argument))


def own_literal(site: Site, name: str) -> ast.expr | None:
    """The literal behind an argument, if it is a variable of the launcher that nothing else depends on as it is."""
    argument, launcher = site.launch.argument(name), site.launch.launcher
    if not isinstance(argument, ast.Name) or launcher is None:
        return None
    literal = site.resolved(argument)
    if not isinstance(literal, ast.Constant):
        return None
    variable = argument.id
    derived = Influence(launcher, lambda node: is_name(node, variable))
    call = site.launch.call
    others = [launch for launch in site.launches if launch.launcher is launcher and launch.call is not call]
    kept: list[ast.stmt] = [
        node for node in walk(launcher, ast.stmt) if isinstance(node, ast.Return) and node in _own_statements(launcher)
    ]
    kept += [node for node in walk(launcher, ast.Assign) if not all(map(stored_names, node.targets))]
    shared = (
        sum(is_name(value, variable) for value in (*call.args, *(keyword.value for keyword in call.keywords))) > 1
        or any(variable in names_in(launch.call) or derived.reaches(launch.grid) for launch in others)
        or any(variable in names_in(statement) for statement in kept)
    )
    return None if shared else literal


def _own_statements(function: ast.FunctionDef) -> set[ast.stmt]:
    """Leaves out those of nested functions, such as a grid's."""
    nested = [inner for inner in walk(function, ast.FunctionDef) if inner is not function]
    return set(walk(function, ast.stmt)) - {node for inner in nested for node in walk(inner, ast.stmt)}
