"""Several rows a program. A short row leaves a program too little to load at once, and there are too many programs."""

import ast

from kernelopt.source.kernels import call_argument, language_calls
from kernelopt.source.module import Splice, fresh_name, walk
from kernelopt.tuner.flow import accesses, program_axis
from kernelopt.tuner.launch_edit import LaunchChange, cdiv
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten, powers_of_two
from kernelopt.tuner.rowwise import ROW, analyse
from kernelopt.tuner.site import Site

LARGEST_TILE = 8192


def _block(site: Site) -> int:
    row = analyse(site)
    return (site.number(row.block) or 0) if row else 0


def choices(site: Site) -> list[int]:
    block, row = _block(site), analyse(site)
    # tl.assume takes a scalar, which a value of each row would no longer be.
    if row and any(row.varies(call, ROW) for call in language_calls(site.module, site.kernel.node, "assume")):
        return []
    return powers_of_two(2, min(LARGEST_TILE // block, site.seen.grid[0], 256)) if block else []


def apply(site: Site, count: int) -> Rewritten:
    """The program id becomes a column of row numbers, and broadcasting makes every row-dependent value a tile."""
    module, kernel, tl, row = site.module, site.kernel, site.tl, analyse(site)
    assert row is not None and site.grid_axes is not None
    rows, mask, total, per_program = (fresh_name(name, kernel.node) for name in ("rows", "row_mask", "n_rows", "ROWS"))
    splices = [
        site.add_parameters(f"{total}=2**31 - 1", f"{per_program}: {tl}.constexpr = 1"),
        module.lines_before(
            kernel.body[0],
            [
                f"{rows} = {tl}.program_id(0) * {per_program} + {tl}.arange(0, {per_program})[:, None]",
                f"{mask} = {rows} < {total}",
            ],
        ),
    ]
    splices += [module.replace(call, rows) for call in walk(kernel.node, ast.Call) if program_axis(module, call) == 0]
    for call in row.reductions:
        if row.varies(call, ROW):
            axis = call_argument(call, 1, "axis")
            splices += [module.replace(axis, "1")] if axis else []
            splices.append(module.append_arguments(call, ["axis=1"] * (axis is None) + ["keep_dims=True"]))
    for call, pointer, old in accesses(module, kernel.node):
        if not row.varies(pointer, ROW):
            continue
        if old is None:
            splices.append(module.append_arguments(call, [f"mask={mask}"]))
        else:
            opening, closing = ("", "") if isinstance(old, ast.Name) else ("(", ")")
            start, stop = module.start(old), module.stop(old)
            splices += [Splice(start, start, opening), Splice(stop, stop, f"{closing} & {mask}")]
    launch = LaunchChange(
        values={per_program: count},
        fallbacks={per_program: 1},
        extra={total: site.caller.source(site.grid_axes[0])},
        regrid=lambda axes, texts: [cdiv(site, axes[0], texts[per_program])],
    )
    return Rewritten(site.edited(splices), f"{count} rows a program", launch)


REWRITE = Rewrite("rows", choices, apply, lambda site, count: count * _block(site))
