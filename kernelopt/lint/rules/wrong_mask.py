import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import fits_exactly, given_limit, looped_over, quotient
from kernelopt.lint.analysis.indexing import Access, Bound, factor_of, moved, multiplied
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import shape_source
from kernelopt.lint.analysis.values import Value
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

    It has `<=` against a tensor's size; it joins the bounds of two axes with `|`, or swaps their limits; it bounds `i`
    where the address has `i + 1`; or it compares the position within the block, where the program id or a loop moves
    the address. The editor offers `<` for `<=`.
    """
    for kernel in program.kernels:
        for mask in {each.mask: None for each in kernel.accesses if each.mask and each.mask.op == "|"}:
            sides = [kernel.algebra.bounds(each) for each in mask.args]
            if all(len(each) == 1 for each in sides) and sides[0][0].lane.axis != sides[1][0].lane.axis:
                yield Problem(mask.node, "with `|`, an element needs to be inside only one of the two bounds; use &")
        yield from _crossed(kernel)
        for access in kernel.accesses:
            for bound in access.bounds:
                if bound.is_inclusive and kernel.launches and _passes_the_size(kernel, access, bound):
                    message = f"{program.quote(bound.comparison)} lets through the element just past the end"
                    yield Problem(bound.comparison.node, message, fix=_strict(program, bound))
                elif kernel.launches and (shift := _shift(kernel, access, bound)):
                    edge = "past the end" if shift > 0 else "before the start"
                    message = f"this address is {abs(shift)} off the index that its mask bounds, so it goes {edge}"
                    yield Problem(access.call.node, message)
                elif len(bound.index) == 1 and _misses_the_start(kernel, access, bound):
                    message = f"{program.quote(bound.comparison)} leaves out the block's start, which the address has"
                    yield Problem(bound.comparison.node, message, ((access.call.node, "this address includes it"),))


def _passes_the_size(kernel: Kernel, access: Access, bound: Bound) -> bool:
    counts_from_one = () in bound.index or any(c < 0 for c in access.address.values())
    if counts_from_one or not access.holds(bound.lane, bound.index):
        return False
    return _is_own_size(kernel, access, bound)


def _shift(kernel: Kernel, access: Access, bound: Bound) -> int:
    """Of a neighbour's address, such as `x + i + 1`, under the mask that is right for `x + i`."""
    if access.mask is not bound.comparison or access.call.place.conditions or () in bound.index:
        return 0
    shift = access.address.get((), 0)
    is_plain = (
        shift
        and access.address.get((bound.lane,)) == 1
        and len(access.address) == len(bound.index) + 2
        and access.holds(bound.lane, bound.index)
    )
    return shift if is_plain and _is_own_size(kernel, access, bound) else 0


def _is_own_size(kernel: Kernel, access: Access, bound: Bound) -> bool:
    for launch in kernel.launches:
        limit, tensor = given_limit(launch, bound), launch.arguments.get(access.pointer.base or "")
        # It must be this tensor's own size: an array of boundaries has one entry more than what it divides.
        if not (limit and tensor and limit.op in ("size", "numel") and limit.args[0] is shape_source(tensor)):
            return False
    return True


def _misses_the_start(kernel: Kernel, access: Access, bound: Bound) -> bool:
    if access.mask is not bound.comparison:  # another part of the mask may see to the end
        return False
    for loop in access.call.place.loops:
        stop, step = looped_over(loop) or (None, None)
        is_alike = (
            stop and step and kernel.algebra.of(stop) == bound.limit and step.key == bound.lane.value.args[-1].key
        )
        if is_alike and _moves_with(access, bound, loop) and not fits_exactly(kernel, bound):
            return True
    for tile in (each for each in kernel.tiles if each.lane.key == bound.lane.key):
        if access.holds(bound.lane, moved(tile.index, {tile.lane.axis: bound.lane.axis})):
            for launch in kernel.launches:
                blocks, limit = quotient(launch.axis(tile.axis)), given_limit(launch, bound)
                if blocks and limit and blocks.extent.key == limit.key:
                    return True
    return False


def _moves_with(access: Access, bound: Bound, loop: Value) -> bool:
    """Whether each pass takes the address one block further along the bound's lane."""
    algebra, stride = access.algebra, factor_of(access.address, bound.lane)
    block = multiplied(algebra.length(bound.lane), stride)
    for atom in (atom for term in access.address for atom in term if atom.value.place.loops[-1:] == (loop,)):
        if atom.value.op == "counter":
            return multiplied(factor_of(access.address, atom), algebra.of(loop.args[2])) == block
        if atom.value.op == "carried" and (final := atom.value.detail) and final.op == "+":
            return algebra.of(final.args[1]) == block
    return False


def _crossed(kernel: Kernel) -> Iterator[Problem]:
    """Two indices whose limits have traded places since an earlier mask, as is easily done in a transposition."""
    seen = set()
    for access in (each for each in kernel.accesses if len(each.bounds) == 2 and each.mask):
        indices = [frozenset(moved(each.index, {each.lane.axis: 0}).items()) for each in access.bounds]
        limits = [frozenset(each.limit.items()) for each in access.bounds]
        pairs, crossed = (frozenset(zip(indices, each, strict=True)) for each in (limits, limits[::-1]))
        if crossed in seen and pairs not in seen and access.mask and all(len(each) > 1 for each in indices):
            yield Problem(access.mask.node, "an earlier mask has these two limits the other way round")
        seen.add(pairs)


def _strict(program: Program, bound: Bound) -> Fix | None:
    node = bound.comparison.node
    if not isinstance(node, ast.Compare) or len(node.ops) > 1:
        return None
    place = program.module.text.index("=", program.module.stop(node.left))
    return Fix(f"Compare with {bound.comparison.op[0]}", (Splice(place, place + 1, ""),), safe=False)
