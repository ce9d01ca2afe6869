"""Another order of programs. Each is a permutation of the grid, so the same work is done for any shape.

Grouped: programs that run together share operand tiles in L2.
Longest first: where later programs loop longer, as under a causal mask, the GPU does not end on a few long ones.
"""

import ast

from kernelopt.source.kernels import language_call, language_calls
from kernelopt.source.module import fresh_name, walk
from kernelopt.tuner.flow import Influence, program_axis
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.site import Site

REVERSED, REVERSED_ACROSS = 1, 2  # any other choice is the size of a group
GROUPS = [4, 8, 16]


def choices(site: Site) -> list[int]:
    module, kernel = site.module, site.kernel.node
    axes = {program_axis(module, call) for call in language_calls(module, kernel, "program_id")}
    names = [language_call(each.module, call) or "" for each in site.functions for call in walk(each.node, ast.Call)]
    # Programs that wait for each other count on the order in which they start.
    cooperates = any(name.startswith("atomic_") for name in names) or any(walk(kernel, ast.While))
    if cooperates or -1 in axes or any(language_calls(each.module, each.node, "program_id") for each in site.helpers):
        return []
    two_axes = {0, 1} <= axes and len(site.seen.grid) > 1 and min(site.seen.grid[:2]) > 1
    first = Influence(kernel, lambda node: program_axis(module, node) == 0)
    ranges = (loop.iter for loop in walk(kernel, ast.For) if isinstance(loop.iter, ast.Call))
    if any(len(call.args) > 0 and first.reaches(call.args[min(len(call.args), 2) - 1]) for call in ranges):
        return [REVERSED, REVERSED_ACROSS] if two_axes else [REVERSED]
    return GROUPS if two_axes else []


def apply(site: Site, order: int) -> Rewritten:
    module, kernel, tl = site.module, site.kernel, site.tl
    ids = [fresh_name(f"pid_{axis}", kernel.node) for axis in (0, 1)]
    (id_0, id_1), (n_0, n_1) = (
        [f"{tl}.{function}({axis})" for axis in (0, 1)] for function in ("program_id", "num_programs")
    )
    if order == REVERSED:
        lines, ids, summary = [f"{ids[0]} = {n_0} - 1 - {id_0}"], ids[:1], "longest programs first"
    elif order == REVERSED_ACROSS:
        place = fresh_name("launch_order", kernel.node)
        lines = [
            f"{place} = {id_1} * {n_0} + {id_0}",
            f"{ids[0]} = {n_0} - 1 - {place} // {n_1}",
            f"{ids[1]} = {place} % {n_1}",
        ]
        summary = "longest programs first, across the whole grid"
    else:
        lines = [f"{ids[1]}, {ids[0]} = {tl}.swizzle2d({id_1}, {id_0}, {n_1}, {n_0}, {order})"]
        summary = f"tiles in groups of {order}"
    calls = ((call, program_axis(module, call)) for call in walk(kernel.node, ast.Call))
    splices = [module.replace(call, ids[axis]) for call, axis in calls if axis is not None and axis < len(ids)]
    return Rewritten(site.edited([module.lines_before(kernel.body[0], lines), *splices]), summary)


REWRITE = Rewrite("tile_order", choices, apply, ordered=False)
