from collections.abc import Iterator

from kernelopt.lint.analysis.grids import blocks_for, divides_by, given_limit, is_data_size, is_tested, quotient
from kernelopt.lint.analysis.indexing import Bound, factor_of
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import shape_source
from kernelopt.lint.analysis.tiles import Tile, program_axis
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=["n"])
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offs, 1.0, mask=offs < n)

    def ones(out, n):
        fill[(triton.cdiv(n, 256),)](out, n)
"""
RIGHT = WRONG.replace("(triton.cdiv(n, 256),)", 'lambda meta: (triton.cdiv(n, meta["BLOCK"]),)')


@rule("KO303", "grid-too-small", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """The programs of a launch do not cover the data.

    The grid divides by more than a program handles, under some autotune config or always; its axes are swapped, or one
    is missing, fixed or capped, or counts the wrong axis; or a row must fit one block, and the block is capped or
    autotuned. A block of one fixed size for a row of any length gets a hint. The autotuner's trial runs can hide these
    faults, since another config has already written the output.
    """
    for kernel in program.kernels:
        for launch in kernel.launches:
            for tile in kernel.tiles:
                yield from _wide_steps(kernel, launch, tile)
                if tile.is_direct and tile.bound:
                    yield from _swapped(kernel, launch, tile, tile.bound)
                    yield from _one_axis_of_many(program, launch, tile, tile.bound)
                    yield from _too_few(kernel, launch, tile, tile.bound)
                    yield from _miscounted(program, kernel, launch, tile, tile.bound)
            yield from _single_block(program, kernel, launch)
            yield from _rows_by_width(program, kernel, launch)


def _wide_steps(kernel: Kernel, launch: Launch, tile: Tile) -> Iterator[Problem]:
    blocks, limit = blocks_for(kernel, launch, tile), given_limit(launch, tile.bound)
    if not blocks or not (limit.key == blocks.extent.key if limit else not tile.bound and is_data_size(blocks.extent)):
        return
    if is_data_size(blocks.divisor):
        return
    if len(tile.sizes) == 1 and divides_by(launch, blocks, tile.sizes[0]):
        return
    for setting in kernel.settings(*tile.sizes, blocks.divisor, launch=launch):
        step, divisor = setting.polynomial(tile.step), setting.number(blocks.divisor)
        if step and divisor and divisor > step:
            message = f"the grid counts on {divisor} elements for each program, but one may handle only {step}"
            advice = "; take the size from `meta`" if kernel.tuning.configs and blocks.divisor.op != "meta" else ""
            related = tuple((each.node, f"{name} is set here") for name, each in setting.given.items())
            yield Problem(blocks.value.node, message + advice, related)


def _swapped(kernel: Kernel, launch: Launch, tile: Tile, bound: Bound) -> Iterator[Problem]:
    for other in (each for each in kernel.tiles if each.is_direct and each.axis > tile.axis):
        counted = [blocks.extent.key for each in (tile, other) if (blocks := quotient(launch.axis(each.axis)))]
        needed = [limit.key for each in (tile, other) if (limit := given_limit(launch, each.bound))]
        if len(set(needed)) == 2 and counted == needed[::-1]:
            message = f"axes {tile.axis} and {other.axis} of the grid are the other way round in the kernel"
            yield Problem(launch.grid.node, message, ((bound.comparison.node, f"this bounds axis {tile.axis}"),))


def _one_axis_of_many(program: Program, launch: Launch, tile: Tile, bound: Bound) -> Iterator[Problem]:
    blocks, limit = quotient(launch.axis(tile.axis)), given_limit(launch, bound)
    if not (blocks and limit and blocks.extent.op == "size" and limit.op == "numel" and len(launch.grid.args) == 1):
        return
    tensor = limit.args[0]
    has_more_axes = any(each.args[0] is tensor and each.detail == 1 for each in launch.launcher.get("size", ()))
    if blocks.extent.args[0] is tensor and has_more_axes:
        message = f"the grid counts one axis of the tensor, but the kernel covers all of {program.quote(limit)}"
        yield Problem(blocks.value.node, message, ((bound.comparison.node, "the kernel's own bound"),))


def _too_few(kernel: Kernel, launch: Launch, tile: Tile, bound: Bound) -> Iterator[Problem]:
    """Where the number of programs is fixed. An axis that the grid lacks has one."""
    count, limit = launch.axis(tile.axis), given_limit(launch, bound)
    programs = launch.facts.number(count) if count else 1
    if not (limit and programs and launch.grid.op == "tuple") or launch.grid.is_open:
        return
    related = ((bound.comparison.node, "the kernel's own bound"),)
    for setting in kernel.settings(*tile.sizes, launch=launch):
        step, end = setting.polynomial(tile.step), launch.facts.number(limit)
        if step and end and programs * step < end:
            yield Problem((count or launch.grid).node, f"the grid covers {programs * step} elements of {end}", related)
        elif step and end is None and (programs == 1 or not kernel.made.get("loop")) and _is_free(launch, limit):
            counted = f"{programs} programs" if programs > 1 else "one program"
            message = f"the grid has {counted} along axis {tile.axis}, so only {programs * step} elements are done"
            yield Problem(launch.grid.node, message, related)


def _is_free(launch: Launch, size: Value) -> bool:
    return is_data_size(size) and not is_tested(launch, size)


def _miscounted(program: Program, kernel: Kernel, launch: Launch, tile: Tile, bound: Bound) -> Iterator[Problem]:
    """The count is capped, upside down, or that of another axis of the same tensor."""
    count, limit = launch.axis(tile.axis), given_limit(launch, bound)
    if not (count and limit and _is_free(launch, limit)):
        return
    related, blocks = ((bound.comparison.node, "the kernel's own bound"),), quotient(count)
    if count.op == "builtins.min" and not kernel.made.get("loop"):
        if any(each.extent.key == limit.key for each in map(quotient, count.args) if each):
            yield Problem(count.node, "the grid is capped, but the kernel has no loop over the other blocks", related)
    elif blocks and blocks.rounds_up and blocks.divisor.key == limit.key and blocks.extent.key != limit.key:
        yield Problem(count.node, f"{program.quote(count)} divides by the size, and not by the block", related)
    elif blocks and _are_two_axes(blocks.extent, limit) and not is_tested(launch, blocks.extent):
        counted = [each.extent.key for each in map(quotient, launch.grid.args) if each]
        if limit.key not in counted:  # or else they are swapped
            message = f"axis {tile.axis} of the grid counts {program.quote(blocks.extent)}, but the kernel goes up to"
            yield Problem(count.node, f"{message} {program.quote(limit)}", related)


def _are_two_axes(a: Value, b: Value) -> bool:
    is_alike = a.op == b.op == "size" and a.args[0] is b.args[0] and type(a.detail) is type(b.detail) is int
    return is_alike and a.detail != b.detail and (a.detail < 0) == (b.detail < 0)


def _single_block(program: Program, kernel: Kernel, launch: Launch) -> Iterator[Problem]:
    """`arange(0, BLOCK) < n` with no loop, and no program id to move it."""
    if kernel.made.get("loop") or kernel.tiles:
        return
    for bound in (each for each in kernel.bounds if len(each.index) == 1):
        size, limit = bound.lane.value.args[-1], given_limit(launch, bound)
        block = launch.arguments.get(size.detail) if size.op == "param" else size
        related = ((bound.comparison.node, "nothing goes past the first block"),)
        if limit and block and _can_be_less(launch, block, limit):
            message = f"one block must hold {program.quote(limit)} elements, but {program.quote(block)} can be less"
            yield Problem(launch.call.node, message, related)
        elif limit and _is_free(launch, limit) and launch.facts.number(limit) is None:
            lengths = [setting.number(size) for setting in kernel.settings(size, launch=launch)]
            if lengths and all(lengths) and (block is None or block.op == "const"):
                least = min(filter(None, lengths))
                message = f"one block must hold {program.quote(limit)} elements, but it may have only {least}"
                # Under an autotuner the result depends on the config. A fixed block may be known to be enough.
                yield Problem(launch.call.node, message, related, severity=None if len(set(lengths)) > 1 else "hint")


def _rows_by_width(program: Program, kernel: Kernel, launch: Launch) -> Iterator[Problem]:
    """One program for each row of a matrix, where the grid counts its columns."""
    count = launch.axis(0)
    if not (count and count.op == "size" and count.detail in (1, -1) and len(launch.grid.args) == 1):
        return
    for access in (each for each in kernel.accesses if len(each.bounds) == 1 and len(each.bounds[0].index) == 1):
        bound, tensor = access.bounds[0], launch.arguments.get(access.pointer.base or "")
        limit = given_limit(launch, bound)
        if not (limit and limit.key == count.key and tensor and shape_source(tensor) is count.args[0]):
            continue
        rows = [atom for term in access.address for atom in term if program_axis(atom.value) == 0]
        if rows and factor_of(access.address, rows[0]) == bound.limit and not is_tested(launch, count):
            message = f"each program takes one row, but {program.quote(count)} is the length of a row, not their number"
            yield Problem(launch.grid.node, message, ((access.call.node, "the rows are addressed here"),))
            return


def _can_be_less(launch: Launch, block: Value, limit: Value) -> bool:
    length, needed = launch.facts.number(block), launch.facts.number(limit)
    if length and needed:
        return length < needed
    caps, rounded = ([each for each in block.args if each.op == op] for op in ("const", "triton.next_power_of_2"))
    is_capped = (
        block.op == "builtins.min" and caps and rounded and [each.key for each in rounded[0].args] == [limit.key]
    )
    return bool(is_capped) and not (is_tested(launch, limit) or is_tested(launch, block))
