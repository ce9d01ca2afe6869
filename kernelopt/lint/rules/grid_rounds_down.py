import ast
import itertools
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import (
    Quotient,
    blocks_for,
    divides_by,
    given_limit,
    is_data_size,
    may_be_divisible,
)
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tiles import Tile
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offs, 1.0, mask=offs < n)

    def ones(out):
        fill[(out.numel() // 256,)](out, out.numel(), BLOCK=256)
"""
RIGHT = WRONG.replace("out.numel() // 256", "triton.cdiv(out.numel(), 256)")


@rule("KO302", "grid-rounds-down", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A grid divides by the block size and rounds down, so the last elements get no program.

    The rule is silent where the launcher takes a remainder of that size, as in `assert n % BLOCK == 0`.

    The fix writes `triton.cdiv`. It is safe where the division stands in the grid itself, and every access of the
    kernel masks that index.
    """
    for kernel in program.kernels:
        for launch, tile in itertools.product(kernel.launches, kernel.tiles if kernel.launches else ()):
            blocks = blocks_for(kernel, launch, tile)
            if blocks and not blocks.rounds_up and _leaves_a_rest(kernel, launch, tile, blocks):
                message = f"{program.quote(blocks.value)} rounds down, so a partial block is left out; use triton.cdiv"
                related = ((tile.bound.comparison.node, "the kernel expects one"),) if tile.bound else ()
                yield Problem(blocks.value.node, message, related, _fix(program, kernel, launch, tile, blocks))


def _leaves_a_rest(kernel: Kernel, launch: Launch, tile: Tile, blocks: Quotient) -> bool:
    if is_data_size(blocks.divisor) or may_be_divisible(launch, blocks.extent):
        return False
    extent, limit = launch.facts.number(blocks.extent), given_limit(launch, tile.bound)
    is_free = blocks.extent.op in ("param", "size", "numel") or is_data_size(blocks.extent)  # not rounded beforehand
    is_the_data = limit.key == blocks.extent.key if limit else is_data_size(blocks.extent)
    for setting in kernel.settings(*tile.sizes, blocks.divisor, launch=launch):
        divisor = setting.number(blocks.divisor)
        is_the_step = (
            divisor == setting.polynomial(tile.step)
            if divisor
            else any(divides_by(launch, blocks, each) for each in tile.sizes)
        )
        if is_the_step and divisor != 1 and (extent % divisor if extent and divisor else is_free and is_the_data):
            return True
    return False


def _fix(program: Program, kernel: Kernel, launch: Launch, tile: Tile, blocks: Quotient) -> Fix | None:
    module, node, grid = program.module, blocks.value.node, launch.grid.node
    spelling = program.spelling("triton.cdiv")
    if not (spelling and tile.bound and isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)):
        return None
    if "#" in module.source(node):
        return None
    identity = tile.bound.identity
    is_masked = all(any(each.identity == identity for each in access.bounds) for access in kernel.accesses)
    is_own = module.start(grid) <= module.start(node) < module.stop(grid)
    shares_the_grid = sum(each.args[1] is launch.call.args[1] for each in launch.launcher["launch"]) > 1
    text = f"{spelling}({module.source(node.left)}, {module.source(node.right)})"
    return Fix(
        f"Round up with {spelling}",
        (module.replace(node, text),),
        is_masked and is_own and tile.is_direct and not shares_the_grid,
    )
