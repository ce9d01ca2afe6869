"""An elementwise row over several programs. A block padded to a power of two wastes registers, so few programs fit."""

from kernelopt.source.kernels import language_calls
from kernelopt.tuner.launch_edit import LaunchChange, cdiv
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten, powers_of_two
from kernelopt.tuner.rowwise import LANE, analyse
from kernelopt.tuner.site import Site


def choices(site: Site) -> list[int]:
    row = analyse(site)
    if row is None or row.reductions:
        return []
    stores = language_calls(site.module, site.kernel.node, "store")
    return powers_of_two(512, (site.number(row.block) or 0) // 2) if all(row.varies(s, LANE) for s in stores) else []


def apply(site: Site, size: int) -> Rewritten:
    """Under any other launch's one-dimensional grid the new program id is 0, and the kernel is what it was."""
    module, row = site.module, analyse(site)
    assert row is not None
    width = site.launch.argument(row.width)
    assert width is not None
    lanes = module.replace(row.lanes, f"{site.tl}.program_id(1) * {row.block} + {module.source(row.lanes)}")
    launch = LaunchChange(
        values={row.block: size},
        regrid=lambda axes, texts: [axes[0], cdiv(site, site.caller.source(width), texts[row.block])],
    )
    return Rewritten(site.edited([lanes]), f"rows split into programs of {size}", launch)


REWRITE = Rewrite("split", choices, apply)
