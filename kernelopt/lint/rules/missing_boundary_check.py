import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import divides_by, is_data_size, may_be_divisible, quotient
from kernelopt.lint.analysis.indexing import Access
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tiles import program_axis
from kernelopt.lint.analysis.values import Value, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.jit
    def double(x, n, BLOCK: tl.constexpr):
        block = tl.make_block_ptr(x, (n,), (1,), (tl.program_id(0) * BLOCK,), (BLOCK,), (0,))
        tl.store(block, tl.load(block, boundary_check=(0,)) * 2)
"""
RIGHT = WRONG.replace("* 2)", "* 2, boundary_check=(0,))")

Axis = tuple[Value, Value, Value]  # the tensor's size, the block's start and its length


@rule("KO208", "missing-boundary-check", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A block pointer is used without `boundary_check`, where the block can pass the end of the data.

    A block pointer's shape checks nothing by itself. The evidence is that another access checks the same blocks, or
    that a launch rounds the size up. Triton 3.9 has no block pointers; tensor descriptors always check their bounds.

    The editor offers a check of every axis. That is not a safe fix: a load may also need `padding_option`.
    """
    for kernel in (each for each in program.kernels if each.made.get("tl.make_block_ptr")):
        uses = [(each, axes) for each in kernel.accesses if (axes := _axes(each.pointer))]
        checked = {_key(axes[each]): use for use, axes in uses for each in _checked(use) if each in range(len(axes))}
        for use, axes in uses:
            call = use.call
            if (
                call.argument(3, "boundary_check")
                or call.place.conditions
                or call.is_open
                or not isinstance(call.node, ast.Call)
            ):
                continue
            ragged = [each for each in axes if not _may_be_whole(kernel, each)]
            causes = [checked[_key(each)].call if _key(each) in checked else _rounding(kernel, each) for each in ragged]
            if cause := next(filter(None, causes), None):
                text = f"boundary_check={tuple(range(len(axes)))}"
                fix = Fix(f"Add {text}", (program.module.append_arguments(call.node, [text]),), safe=False)
                message = f"this {call.op[3:]} has no boundary_check, but the last block can pass the end of the data"
                yield Problem(call.node, message, ((cause.node, "this expects a partial block"),), fix)


def _axes(pointer: Value) -> list[Axis]:
    if pointer.op != "tl.make_block_ptr":
        return []
    parts = [pointer.argument(*each) for each in ((1, "shape"), (3, "offsets"), (4, "block_shape"))]
    sizes, starts, lengths = (each.args if each and each.op == "tuple" else () for each in parts)
    return list(zip(sizes, starts, lengths, strict=False))


def _key(axis: Axis) -> tuple[int, ...]:
    return tuple(each.key for each in axis)


def _checked(use: Access) -> list[int]:
    listed = use.call.argument(3, "boundary_check")
    return [each.detail for each in listed.args if type(each.detail) is int] if listed and listed.op == "tuple" else []


def _may_be_whole(kernel: Kernel, axis: Axis) -> bool:
    size = axis[0]
    given = [(each, each.arguments.get(size.detail)) for each in kernel.launches if size.op == "param"]
    return size.static is not False or any(extent and may_be_divisible(launch, extent) for launch, extent in given)


def _rounding(kernel: Kernel, axis: Axis) -> Value | None:
    size, start, length = axis
    factors = uncast(start).args if uncast(start).op == "*" else ()
    ids = [found for each in factors if (found := program_axis(uncast(each))) is not None]
    for launch in kernel.launches if ids and size.op == "param" else ():
        blocks, extent = quotient(launch.axis(ids[0])), launch.arguments.get(size.detail)
        if blocks and blocks.rounds_up and extent and extent.key == blocks.extent.key:
            return blocks.value if is_data_size(extent) and divides_by(launch, blocks, length) else None
    return None
