import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from kernelopt.lint.analysis.grids import (
    blocks_for,
    divides_by,
    fits_exactly,
    given_limit,
    is_data_size,
    looped_over,
    may_be_divisible,
    quotient,
)
from kernelopt.lint.analysis.indexing import Access, Atom, Bound, moved
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.padding import Paddings
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import is_new
from kernelopt.lint.analysis.values import CEILINGS, Value, parameters_in, sources
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

MAX_BOUNDS = 16  # tried for one lane
MAX_ACCESSES = 64
ROUNDERS = (*CEILINGS, "triton.next_power_of_2", "//", "call", "torch.nn.functional.pad")
WRONG = """
    @triton.jit
    def copy(src, dst, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        mask = offs < n
        tl.store(dst + offs, tl.load(src + offs), mask=mask)
"""
RIGHT = WRONG.replace("src + offs", "src + offs, mask=mask")


@dataclass(frozen=True)
class _Witness:
    """A bound that the kernel keeps to in another access, or computes and then forgets."""

    bound: Bound
    access: Access | None = None

    @property
    def use(self) -> Value:
        return self.access.call if self.access else self.bound.comparison


@rule("KO201", "missing-mask", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A load or store has no mask on an axis where the block can pass the end of the data.

    The evidence is that the kernel masks the same index elsewhere, or has a mask that it never uses, or that a launch
    or a loop rounds a tensor's size up to whole blocks, or that the index comes from a masked load. The rule is silent
    where the index is wrapped or clamped, the launcher tests divisibility, the buffer is allocated in whole blocks, a
    branch chooses between a masked and an unmasked access, and where `mask=None` is written out. Accesses that lack the
    same bound are one finding.

    The editor offers the mask that the other access has. That is not a safe fix: a load may also need `other`.
    """
    for kernel in program.kernels:
        causes: dict[object, list[tuple[Access, _Witness | Value]]] = {}
        for access, evidence in _unmasked(kernel):
            cause = evidence.bound.identity if isinstance(evidence, _Witness) else evidence
            causes.setdefault(cause, []).append((access, evidence))
        for (access, evidence), *others in causes.values():
            kind = access.call.op.removeprefix("tl.")
            subject = f"this {kind}'s mask leaves out an axis" if access.mask else f"this {kind} has no mask"
            also = [(each.call.node, "the mask is missing here too") for each, _ in others]
            if isinstance(evidence, _Witness):
                message = f"{subject}, but the same index needs {program.quote(evidence.bound.comparison)} elsewhere"
                note, fix = (evidence.use.node, "it is bounded here"), _fix(program, access, evidence.access)
            else:
                message = f"{subject}, but {program.quote(evidence)} lets the last block pass the end of the data"
                note, fix = (evidence.node, "the last block may be partial"), None
            yield Problem(access.call.node, message, (note, *also), fix)
        yield from _indirect(kernel)


def _indirect(kernel: Kernel) -> Iterator[Problem]:
    """The address comes from a masked load, so its masked lanes hold that load's fill."""
    paddings = Paddings(kernel.algebra)
    for access in (each for each in kernel.accesses if not (each.mask or each.call.is_open or _declines_a_mask(each))):
        for atom in (atom for term in access.address for atom in term if atom.value.op == "tl.load"):
            padding, is_read = paddings.of(atom.value, 0), access.call.op == "tl.load"
            has_fill = atom.value.argument(2, "other") is not None
            # A fill of 0 is a valid place to read, and any other may be a spare slot to write.
            if padding and not (has_fill and (is_read or padding.fill)) and not fits_exactly(kernel, padding.bound):
                message = f"this {access.call.op[3:]} has no mask, but its index comes from a masked load"
                yield Problem(access.call.node, message, ((atom.value.node, "the masked lanes hold no index"),))
                break


def _unmasked(kernel: Kernel) -> Iterator[tuple[Access, _Witness | Value]]:
    """Each with the evidence that it needs a mask."""
    doubtful = (each for each in kernel.accesses if not (each.is_fully_masked or _declines_a_mask(each)))
    bare = [(each, lane) for each in doubtful for lane in each.lanes if not each.is_masked_along(lane.axis)]
    if not bare:
        return
    witnesses = _witnesses(kernel)
    masked = {
        (each.pointer.base, test.key, truth)
        for each in kernel.accesses
        if each.mask
        for test, truth in each.call.place.branches
    }
    for access, lane in bare:
        tried = itertools.islice(witnesses.get(lane.key, {}).values(), MAX_BOUNDS)
        witness = next((each for each in tried if _applies(kernel, each, access, lane)), None)
        evidence = witness or _rounded_up(kernel, access, lane)
        if evidence and not (_is_chosen(kernel, access, masked) or _is_padded(kernel, access, lane)):
            yield access, evidence


def _declines_a_mask(access: Access) -> bool:
    """`mask=None` is written out, as generated code does when it knows the sizes."""
    call = access.call
    return access.mask is None and (
        "mask" in (call.keywords or ()) or len(call.args) > (1 if call.op == "tl.load" else 2)
    )


def _witnesses(kernel: Kernel) -> dict[int, dict[object, _Witness]]:
    """By lane, one for each bound."""
    found = [_Witness(bound, access) for access in kernel.accesses for bound in access.bounds]
    known = {each.bound.comparison for each in found}
    others = [each for each in kernel.all("<", ">") if each.is_block and each not in known]
    unused = (each for each in kernel.all("<", ">", "&") if each not in kernel.users) if others else ()
    found += [_Witness(bound) for each in unused for bound in kernel.algebra.bounds(each)]
    witnesses: dict[int, dict[object, _Witness]] = {}
    for witness in found:
        witnesses.setdefault(witness.bound.lane.key, {}).setdefault(witness.bound.identity, witness)
    return witnesses


def _applies(kernel: Kernel, witness: _Witness, access: Access, lane: Atom) -> bool:
    bound, there, here = witness.bound, witness.use.place, access.call.place
    if not access.holds(lane, moved(bound.index, {bound.lane.axis: lane.axis})) and not _steps_with(bound, access):
        return False
    if any(each not in here.branches and each[0].static is not False for each in there.branches):
        return False  # the bound may matter only under that flag
    is_elsewhere = witness.access and witness.access.pointer.base != access.pointer.base
    if len(bound.index) == 1 and is_elsewhere and not kernel.is_entry:
        return False  # a helper's block may be exactly as long as its data, and the mask may pick a prefix
    limit = [atom.value for term in bound.limit for atom in term]
    if any(each.op not in ("param", "tl.load", "either") for each in limit) or len(bound.limit) != 1:
        return False  # a computed limit selects a part, as a causal mask does, and need not be the end of anything
    wrapped = [term for term in bound.index if any(atom.value.op == "%" for atom in term)]
    if any(len(term) == 1 or (limit and limit[0].static) for term in wrapped):
        return False  # a position within a tile
    guards = [test for test, truth in here.conditions if (test, truth) not in there.conditions and test.op != "is"]
    guards += [test for test, _ in here.assumed if any(each.op == "%" for each in sources(test))]
    if not {each.key for each in sources(*guards)}.isdisjoint(each.key for each in limit):
        return False
    if len(bound.index) == 1 and all(each.static for each in limit) and _may_be_a_prefix(kernel, bound):
        return False
    alike = itertools.islice((each for each in kernel.accesses if each.pointer.base == access.pointer.base), MAX_BOUNDS)
    is_roomy = any(_is_a_row_of_blocks(kernel, each, lane, bound) for each in (access, *alike))
    return not (is_roomy or fits_exactly(kernel, bound))


def _may_be_a_prefix(kernel: Kernel, bound: Bound) -> bool:
    """A constant may pick the first part of a whole row, as a rotary embedding does. Then most accesses take it all."""
    size = bound.lane.value.args[-1]
    for launch in kernel.launches:
        if (block := kernel.given(launch, size)) and block.op == "triton.next_power_of_2":
            limit = given_limit(launch, bound)
            return not (limit and limit in sources(block))
    users = [each for each in kernel.accesses[:MAX_ACCESSES] if any(lane.key == bound.lane.key for lane in each.lanes)]
    bounded = sum(any(each.identity == bound.identity for each in user.bounds) for user in users)
    return 2 * bounded < len(users)


def _steps_with(bound: Bound, access: Access) -> bool:
    """The pointer is advanced by the loop whose counter the mask uses, as in a matrix product."""
    loops = {atom.value.place.loops[-1] for term in access.address for atom in term if atom.value.op == "carried"}
    moving = [term for term in bound.index if term != (bound.lane,)]
    return bool(moving) and all(
        any(atom.value.op == "counter" and atom.value.detail in loops for atom in term) for term in moving
    )


def _is_a_row_of_blocks(kernel: Kernel, access: Access, lane: Atom, bound: Bound) -> bool:
    """A buffer whose rows are as long as the block has room for all of it."""
    length = {atom for term in kernel.algebra.length(lane) for atom in term}
    in_index = {atom.key for term in bound.index if len(term) > 1 for atom in term}
    rows = (term for term in access.address if not length.isdisjoint(term))
    return any(
        atom.value.op in CEILINGS or (atom in length and atom.key not in in_index) for term in rows for atom in term
    )


def _is_chosen(kernel: Kernel, access: Access, masked: set[tuple[str | None, int, bool]]) -> bool:
    """A branch takes the unmasked way when it knows that it can."""
    for condition, truth in access.call.place.branches:
        if (access.pointer.base, condition.key, not truth) in masked:
            return True
        flags = parameters_in(condition)
        given = [
            each[name]
            for each in (kernel.tuning.heuristics, *(launch.arguments for launch in kernel.launches))
            for name in flags & each.keys()
        ]
        if any(each.op == "%" for each in sources(condition, *given)):
            return True
    return False


def _is_padded(kernel: Kernel, access: Access, lane: Atom) -> bool:
    """A launch passes a tensor, or a length of its rows, that was or may have been made in whole blocks."""
    factors = {
        atom.value.detail for term in access.address if len(term) > 1 for atom in term if atom.value.op == "param"
    }
    for launch in kernel.launches:
        pitches = (launch.arguments[name] for name in factors & launch.arguments.keys())
        if any(each.op == "*" and any(map(quotient, each.args)) for each in pitches):
            return True
        if tensor := launch.arguments.get(access.pointer.base or ""):
            blocks = {launch.arguments[name].key for name in parameters_in(lane.value) & launch.arguments.keys()}
            if any(each.op in ROUNDERS or (is_new(tensor) and each.key in blocks) for each in sources(tensor)):
                return True
    return False


def _rounded_up(kernel: Kernel, access: Access, lane: Atom) -> Value | None:
    """Where a launch makes more room along this lane than the data has."""
    size = lane.value.args[-1] if lane.value.args else lane.value
    tests = sources(*(each for each, _ in access.call.place.conditions))
    if size.op not in ("param", "const") or any(each.op == "%" or each.static is False for each in tests):
        return None
    for launch in kernel.launches:
        for rounding, extent, block in _roundings(kernel, launch, access, lane, size):
            known, length = launch.facts.number(extent), launch.facts.number(block)
            is_free = known is None and length != 1 and _is_any_size(kernel, launch, extent)
            if known % length if known and length else is_free:
                return rounding
    return None


def _is_any_size(kernel: Kernel, launch: Launch, extent: Value) -> bool:
    """A tensor's, or a count that the launcher is given and hands to a kernel that never looks at it."""
    takers = (each for each in kernel.all("param") if launch.arguments.get(each.detail) is extent)
    is_forgotten = extent.op == "param" and any(not each.static and each not in kernel.users for each in takers)
    return (is_data_size(extent) or is_forgotten) and not may_be_divisible(launch, extent)


def _roundings(
    kernel: Kernel, launch: Launch, access: Access, lane: Atom, size: Value
) -> Iterator[tuple[Value, Value, Value]]:
    """By the grid, by the block's own size, or by a loop. Each with the size that it rounds up, and the block."""
    for tile in (each for each in kernel.tiles if each.lane.key == lane.key):
        blocks, index = blocks_for(kernel, launch, tile), moved(tile.index, {tile.lane.axis: lane.axis})
        if blocks and blocks.rounds_up and divides_by(launch, blocks, size) and access.holds(lane, index):
            yield blocks.value, blocks.extent, blocks.divisor
    block = kernel.given(launch, size)
    if block and block.op == "builtins.max" and any(each.op == "const" for each in block.args):
        block = next((each for each in block.args if each.op != "const"), block)
    atoms = [atom.value for term in access.address for atom in term]
    if block and block.op == "triton.next_power_of_2" and block.args and all(each.key != size.key for each in atoms):
        rounded = kernel.given(launch, block.args[0]) if block.args[0].op == "meta" else block.args[0]
        yield block, rounded or block, block
    for loop in {each.place.loops[-1]: None for each in atoms if each.op in ("counter", "carried")}:
        stop, step = looped_over(loop) or (None, None)
        extent = kernel.given(launch, stop) if stop and stop.op == "param" and step and step.key == size.key else None
        # A constexpr that bounds a loop is a model's width, which its author knows to be round.
        if stop and extent and (not stop.static or launch.facts.number(extent)):
            yield loop.detail, extent, block or size


def _fix(program: Program, access: Access, model: Access | None) -> Fix | None:
    call, mask = access.call.node, model.mask if model else None
    if access.mask or not (model and mask and isinstance(call, ast.Call) and isinstance(model.call.node, ast.Call)):
        return None
    written = [each.value for each in model.call.node.keywords if each.arg == "mask"]
    axes = [[each is None for each in value.shape or ()] for value in (mask, access.pointer)]
    if not written or axes[0] != axes[1]:
        return None
    if isinstance(written[0], ast.Name) and mask.node.lineno > call.lineno:
        return None
    text = f"mask={ast.unparse(written[0])}"
    return Fix(f"Add {text}", (program.module.append_arguments(call, [text]),), safe=False)
