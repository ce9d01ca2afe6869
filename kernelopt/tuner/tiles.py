"""Finds the block sizes that can change without changing what a kernel computes.

A block that must hold a whole row cannot, and looks just the same at the launch. So a size counts as a tile only if
the kernel steps by it in a loop, or multiplies a program id by it while the grid follows.
"""

import ast
import functools
from dataclasses import dataclass, replace

from kernelopt.tuner.arguments import is_settable
from kernelopt.tuner.arithmetic import same_value
from kernelopt.tuner.config_grid import guarded_grid, guarded_knobs
from kernelopt.tuner.descriptors import host_descriptors
from kernelopt.tuner.grid import GridUse, grid_parts, grid_uses, mentions, meta_reads, rounds_down
from kernelopt.tuner.growth import allows_growth
from kernelopt.tuner.pointers import addresses
from kernelopt.tuner.site import Site
from kernelopt.tuner.tiling import Tiling
from kernelopt.tuner.variables import followers, is_tested_as_divisor, own_literal


@dataclass(frozen=True)
class Tile:
    name: str
    value: int
    across_programs: bool  # else only across a loop's iterations
    # Without masks, a kernel is right for multiples of its tile. Smaller tiles keep that; larger ones do not.
    may_grow: bool
    grid_uses: tuple[GridUse, ...] = ()
    variable: ast.expr | None = None  # the literal that a variable of the launcher gets, if that is ours to change


def find_tiles(site: Site, guarded: bool) -> list[Tile]:
    """`guarded` says that new values will hold only under a condition, which a variable's literal cannot express."""
    found = []
    for name in [name for name in site.extents if name not in guarded_knobs(site)]:
        # A new config reaches every launch of the kernel.
        sites = [site, *site.others] if site.seen.config is not None and is_settable(site, name) else [site]
        tiles = [tile for each in sites if is_settable(each, name) and (tile := _as_tile(each, name, guarded))]
        if len(tiles) == len(sites):
            found.append(replace(tiles[0], may_grow=all(tile.may_grow for tile in tiles)))
    return found


@functools.lru_cache(maxsize=256)
def _tilings(site: Site, name: str) -> list[Tiling]:
    """In the kernel, then in each helper."""
    return [Tiling(each.module, each.node, name) for each in site.functions]


def _as_tile(site: Site, name: str, guarded: bool) -> Tile | None:
    value, tilings, argument = site.number(name) or 0, _tilings(site, name), site.launch.argument(name)
    axes, stepped = tilings[0].axes, any(tiling.loops for tiling in tilings)
    if value & (value - 1) or not (axes or stepped):
        return None
    in_meta = meta_reads(site, name)
    in_grid = in_meta + (mentions(grid_parts(site), argument) if argument else [])
    literal = own_literal(site, name) if not guarded and (in_grid or not axes) else None
    if not _data_follows(site, name, literal is not None):
        return None
    may_grow = _kernel_allows_growth(site, name) and not is_tested_as_divisor(site, name)
    may_grow = may_grow and not rounds_down(site, in_grid)
    if literal or in_meta or not axes:
        return Tile(name, value, bool(axes), may_grow, variable=literal)
    if argument is None:
        return None
    if uses := grid_uses(site, argument, _own_axes(site, name, argument)):
        return Tile(name, value, True, may_grow, grid_uses=uses)
    # A grid-stride loop is right under any grid.
    return Tile(name, value, True, may_grow) if stepped and site.uses("num_programs") else None


def _other_numbers(site: Site, name: str, function: int) -> set[str | int]:
    return {number for other in site.extents if other != name for number in _tilings(site, other)[function].numbers}


def _data_follows(site: Site, name: str, through_variable: bool) -> bool:
    """Whether all that was laid out for the old size will be laid out for the new one."""
    in_kernel, *in_helpers = (
        tiling.one_per_tile(_other_numbers(site, name, place)) for place, tiling in enumerate(_tilings(site, name))
    )
    following = followers(site, name)
    if any(in_helpers) or (following and not through_variable):
        return False
    if host_descriptors(site, name) - following and not _has_a_hook(site):
        return False
    buffers = [influence for tensor, influence in addresses(site).items() if tensor in following]
    return all(any(buffer.reaches(pointer) for buffer in buffers) for pointer in in_kernel)


def _has_a_hook(site: Site) -> bool:
    """A config's `pre_hook` gives descriptors their block shapes, and a new config gets the same one."""
    grid = guarded_grid(site)
    return grid is not None and any(keyword.arg == "pre_hook" for keyword in grid.call.keywords)


def _kernel_allows_growth(site: Site, name: str) -> bool:
    return all(
        allows_growth(tiling, site.extents) and not tiling.shared_by_lanes(_other_numbers(site, name, place))
        for place, tiling in enumerate(_tilings(site, name))
    )


def _own_axes(site: Site, name: str, argument: ast.expr) -> list[ast.expr]:
    """The axes of the grid in which the argument's value stands for this parameter, where that is certain."""
    grid, axes = site.grid_axes or [], _tilings(site, name)[0].axes
    arguments = {other: site.launch.argument(other) for other in site.extents if other != name}
    twins = [other for other, value in arguments.items() if value and same_value(value, argument)]
    if len(axes) == 1 and min(axes) < len(grid) and all(_tilings(site, twin)[0].axes != axes for twin in twins):
        return [grid[min(axes)]]
    return [] if twins else grid
