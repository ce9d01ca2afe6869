import ast
import itertools
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import (
    Quotient,
    blocks_for,
    divides_by,
    fits_exactly,
    given_limit,
    is_data_size,
    may_be_divisible,
    quotient,
)
from kernelopt.lint.analysis.indexing import Bound, factor_of
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tiles import Tile, program_axis
from kernelopt.lint.analysis.values import Value, number, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

MAX_LOOPS = 16  # each is held against every mask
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
    """A grid or a loop divides by the block size and rounds down, so the last elements are left out.

    The rule is silent where the launcher takes a remainder of that size, as in `assert n % BLOCK == 0`. A kernel with
    no mask on one axis of a tensor is probably written for round sizes, such as a model's width, and gets a hint.

    The fix writes `triton.cdiv`. It is safe where the division stands in the grid itself, and every access of the
    kernel masks that index.
    """
    for kernel in program.kernels:
        for launch, tile in itertools.product(kernel.launches, kernel.tiles if kernel.launches else ()):
            blocks = blocks_for(kernel, launch, tile)
            if blocks and not blocks.rounds_up and _leaves_a_rest(kernel, launch, tile, blocks):
                message = f"{program.quote(blocks.value)} rounds down, so a partial block is left out; use triton.cdiv"
                related = ((tile.bound.comparison.node, "the kernel expects one"),) if tile.bound else ()
                is_sure = tile.bound or blocks.extent.op == "numel" or launch.facts.number(blocks.extent)
                fix = _fix(program, kernel, launch, tile, blocks)
                yield Problem(blocks.value.node, message, related, fix, None if is_sure else "hint")
        for launch in kernel.launches if kernel.made.get("loop") and not kernel.tiles else ():
            yield from _rows_in_groups(program, kernel, launch)
        floored = [(loop, blocks) for loop in kernel.all("loop") if (blocks := _floored(loop))]
        for loop, blocks in floored[:MAX_LOOPS]:
            if bound := _expects_a_rest(kernel, loop, blocks):
                message = f"{program.quote(blocks.value)} rounds down, so a partial block is left out; use tl.cdiv"
                yield Problem(blocks.value.node, message, ((bound.comparison.node, "this mask expects one"),))


def _rows_in_groups(program: Program, kernel: Kernel, launch: Launch) -> Iterator[Problem]:
    """A program loops over its rows, and tests `program_id * ROWS + i < n` for the last group."""
    blocks = quotient(launch.axis(0))
    if not blocks or blocks.rounds_up or not is_data_size(blocks.extent) or may_be_divisible(launch, blocks.extent):
        return
    for test in (each for each in kernel.all("<") if each.shape == ()):
        index, limit = kernel.algebra.of(test.args[0]), kernel.given(launch, test.args[1])
        steps = [
            atom.value
            for term in index
            if len(term) == 2 and any(program_axis(each.value) == 0 for each in term)
            for atom in term
            if atom.value.op == "param"
        ]
        if limit and limit.key == blocks.extent.key and steps and divides_by(launch, blocks, steps[0]):
            message = f"{program.quote(blocks.value)} rounds down, so the last rows are left out; use triton.cdiv"
            yield Problem(blocks.value.node, message, ((test.node, "the kernel expects a partial group"),))


def _floored(loop: Value) -> Quotient | None:
    blocks = quotient(uncast(loop.args[1])) if loop.args and number(loop.args[0]) == 0 else None
    return blocks if blocks and not blocks.rounds_up and blocks.extent.static is False else None


def _expects_a_rest(kernel: Kernel, loop: Value, blocks: Quotient) -> Bound | None:
    """A mask in the loop that could never be false, where no code outside the loop sees to the end of the data."""
    limit = kernel.algebra.of(blocks.extent)
    bounds = [each for each in kernel.bounds if each.limit == limit]
    if any(loop not in each.comparison.place.loops or fits_exactly(kernel, each) for each in bounds):
        return None
    for bound in bounds:
        counters = [atom for term in bound.index for atom in term if atom.value.detail is loop]
        if counters and factor_of(bound.index, counters[0]) == kernel.algebra.of(blocks.divisor):
            return bound
    return None


def _leaves_a_rest(kernel: Kernel, launch: Launch, tile: Tile, blocks: Quotient) -> bool:
    if is_data_size(blocks.divisor) or may_be_divisible(launch, blocks.extent):
        return False
    if any(
        blocks.value in each.args and blocks.divisor.key in [a.key for a in each.args]
        for each in launch.launcher.get("*", ())
    ):
        return False  # the launcher works out where the whole blocks end, and so sees to the rest
    extent, limit = launch.facts.number(blocks.extent), given_limit(launch, tile.bound)
    is_free = blocks.extent.op in ("param", "size", "numel") or is_data_size(blocks.extent)  # not rounded beforehand
    is_free = is_free or bool(limit and blocks.extent.op == "//" and is_data_size(blocks.extent.args[0]))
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
