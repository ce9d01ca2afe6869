"""A row as two blocks, 4096 + 1024 for a width of 5120, where one block of 8192 spends registers on padding."""

import ast

from kernelopt.source.kernels import language_call
from kernelopt.source.module import Splice, fresh_name, stored_names, walk
from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.rowwise import LANE, analyse, simple_statements, with_named_reductions
from kernelopt.tuner.site import Site

SHORTEST_BLOCK = 512
COMBINE = {"sum": "{a} + {b}", "max": "{tl}.maximum({a}, {b})", "min": "{tl}.minimum({a}, {b})"}


def _sizes(site: Site) -> tuple[int, int]:
    row = analyse(site)
    return (site.number(row.block) or 0, site.number(row.width) or 0) if row else (0, 0)


def choices(site: Site) -> list[int]:
    """By how much the second block is shorter than the old one."""
    block, width = _sizes(site)
    if block < SHORTEST_BLOCK or width <= block // 2:
        return []
    return [divisor for divisor in (4, 8, 16) if width <= block // 2 + block // divisor][-2:]


def apply(site: Site, divisor: int) -> Rewritten:
    """Each statement on lanes gets a twin for the tail. At the default divisor the two blocks are the old one."""
    site = with_named_reductions(site)
    module, kernel, tl, row = site.module, site.kernel, site.tl, analyse(site)
    assert row is not None
    statements = list(simple_statements(kernel.body))
    blocks = {name for statement in statements if row.varies(statement, LANE) for name in stored_names(statement)}
    twins = {name: fresh_name(f"{name}_tail", kernel.node) for name in blocks}
    parameter = fresh_name("TAIL_DIVISOR", kernel.node)
    head = f"({row.block} + 1) // 2"

    def for_tail(node: ast.expr | ast.stmt) -> str:
        splices = [module.replace(name, twins[name.id]) for name in walk(node, ast.Name) if name.id in twins]
        if row.lanes in ast.walk(node):
            splices.append(module.replace(row.lanes, f"{head} + {tl}.arange(0, ({row.block} + 1) // {parameter})"))
        return module.source(node, splices)

    splices = [
        site.add_parameters(f"{parameter}: {tl}.constexpr = 2"),
        module.replace(row.lanes, f"{tl}.arange(0, {head})"),
    ]
    for call in row.reductions:
        combined = COMBINE[language_call(module, call) or ""].format(tl=tl, a=module.source(call), b=for_tail(call))
        splices.append(module.replace(call, combined))
    for statement in statements:
        if row.varies(statement, LANE):
            line_end = module.offset(statement.end_lineno or statement.lineno) + len(
                module.lines[(statement.end_lineno or 1) - 1].rstrip("\n")
            )
            splices.append(Splice(line_end, line_end, f"\n{module.indent(statement)}{for_tail(statement)}"))

    block, _ = _sizes(site)
    arguments = [site.launch.argument(name) for name in (row.block, row.width)]
    block_text, width_text = (site.caller.operand(argument) for argument in arguments if argument)
    fits = (f"{block_text} == {block}", f"{width_text} <= {block // 2 + block // divisor}")
    launch = LaunchChange(values={parameter: divisor}, fallbacks={parameter: 2}, conditions=fits)
    return Rewritten(site.edited(splices), f"a row as blocks of {block // 2} + {block // divisor}", launch)


REWRITE = Rewrite("two_blocks", choices, apply, lambda site, divisor: _sizes(site)[0] // 2 + _sizes(site)[0] // divisor)
