import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import given_limit, quotient
from kernelopt.lint.analysis.indexing import Access, Bound, moved
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import shape_source
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

WRONG = """
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offs, 1.0, mask=offs <= n)

    def ones(out):
        fill[(triton.cdiv(out.numel(), 256),)](out, out.numel(), BLOCK=256)
"""
RIGHT = WRONG.replace("<=", "<")


@rule("KO202", "wrong-mask", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A mask lets through elements past the end of the data.

    It has `<=` against a tensor's size; it joins the bounds of two axes with `|`; or it compares the position within
    the block, where the address also has the block's start. The editor offers `<` for `<=`.
    """
    for kernel in program.kernels:
        for mask in {each.mask: None for each in kernel.accesses if each.mask and each.mask.op == "|"}:
            sides = [kernel.algebra.bounds(each) for each in mask.args]
            if all(len(each) == 1 for each in sides) and sides[0][0].lane.axis != sides[1][0].lane.axis:
                yield Problem(mask.node, "with `|`, an element needs to be inside only one of the two bounds; use &")
        for access in kernel.accesses if kernel.launches else ():
            for bound in access.bounds:
                if bound.is_inclusive and _passes_the_size(kernel, access, bound):
                    message = f"{program.quote(bound.comparison)} lets through the element just past the end"
                    yield Problem(bound.comparison.node, message, fix=_strict(program, bound))
                elif len(bound.index) == 1 and _misses_the_start(kernel, access, bound):
                    message = f"{program.quote(bound.comparison)} leaves out the block's start, which the address has"
                    yield Problem(bound.comparison.node, message, ((access.call.node, "this address includes it"),))


def _passes_the_size(kernel: Kernel, access: Access, bound: Bound) -> bool:
    counts_from_one = () in bound.index or any(c < 0 for c in access.address.values())
    if counts_from_one or not access.holds(bound.lane, bound.index):
        return False
    for launch in kernel.launches:
        limit, tensor = given_limit(launch, bound), launch.arguments.get(access.pointer.base or "")
        # It must be this tensor's own size: an array of boundaries has one entry more than what it divides.
        if not (limit and tensor and limit.op in ("size", "numel") and limit.args[0] is shape_source(tensor)):
            return False
    return True


def _misses_the_start(kernel: Kernel, access: Access, bound: Bound) -> bool:
    if access.mask is not bound.comparison:  # another part of the mask may see to the end
        return False
    for tile in (each for each in kernel.tiles if each.lane.key == bound.lane.key):
        if access.holds(bound.lane, moved(tile.index, {tile.lane.axis: bound.lane.axis})):
            for launch in kernel.launches:
                blocks, limit = quotient(launch.axis(tile.axis)), given_limit(launch, bound)
                if blocks and limit and blocks.extent.key == limit.key:
                    return True
    return False


def _strict(program: Program, bound: Bound) -> Fix | None:
    node = bound.comparison.node
    if not isinstance(node, ast.Compare) or len(node.ops) > 1:
        return None
    place = program.module.text.index("=", program.module.stop(node.left))
    return Fix(f"Compare with {bound.comparison.op[0]}", (Splice(place, place + 1, ""),), safe=False)
