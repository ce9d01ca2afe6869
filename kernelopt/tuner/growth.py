"""Whether a kernel stays right with a larger tile.

A kernel that counts on its tile to divide something is right for the tile's divisors too, but not for its multiples.
The timed shape may hide that, so it is read from the text.
"""

import ast
import functools

from kernelopt.source.kernels import call_argument, language_calls
from kernelopt.source.module import names_in, walk
from kernelopt.tuner.arithmetic import divisions
from kernelopt.tuner.descriptors import descriptor_accesses
from kernelopt.tuner.flow import Influence, accesses, is_name, possible_values, program_axis
from kernelopt.tuner.tiling import Tiling


def allows_growth(tiling: Tiling, extents: list[str]) -> bool:
    module, function = tiling.module, tiling.function
    # `pid // tl.cdiv(n, BLOCK)` divides by a count of tiles, which is harmless.
    counts = {node for each in divisions(function) if each.rounds_up for node in ast.walk(each.node)}
    divisors = (node for each in divisions(function) if not each.rounds_up for node in ast.walk(each.divisor))
    floored = any(is_name(node, tiling.size) and node not in counts for node in divisors)
    assumed = any(tiling.size in names_in(call) for call in language_calls(module, function, "assume"))
    if floored or assumed or _runs_past_its_chunk(tiling):
        return False
    remainders = [node for node in walk(function, ast.BinOp) if isinstance(node.op, ast.Mod)]
    wrapped = Influence(function, [node for node in remainders if tiling.lanes.reaches(node.left)].__contains__)
    all_blocks = language_calls(module, function, "make_block_ptr")
    for call, pointer, mask in accesses(module, function):
        blocks = [block for block in all_blocks if Influence(function, [block].__contains__).reaches(pointer)]
        limits: list[ast.expr] | None
        if blocks and not any(keyword.arg == "boundary_check" for keyword in call.keywords):
            return False
        if own := [block for block in blocks if block in tiling.blocks]:
            limits = [call_argument(block, 1, "shape") or block for block in own]
        elif tiling.lanes.reaches(pointer) and not wrapped.reaches(pointer):
            limits = _limits(tiling, mask, frozenset())
        else:
            continue
        if limits is None or not _stops_with_its_loops(tiling, call, limits, extents):
            return False
    return True


def _runs_past_its_chunk(tiling: Tiling) -> bool:
    """A descriptor stops a block at the tensor's end, and not at the end of one program's share of it."""
    ids = Influence(tiling.function, lambda node: program_axis(tiling.module, node) is not None)
    return any(ids.reaches(each.end) and any(descriptor_accesses(tiling.module, each.loop)) for each in tiling.loops)


def _limits(tiling: Tiling, mask: ast.expr | None, visiting: frozenset[ast.Name]) -> list[ast.expr] | None:
    """What the mask keeps the lanes below. None if there is a way for it not to depend on them, such as being None."""
    if mask is None or not tiling.lanes.reaches(mask):
        return None
    parts: list[ast.expr]
    match mask:
        case ast.Name():
            return [] if mask in visiting else _limits_of_variable(tiling, mask, visiting | {mask})
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            low, high = (right, left) if isinstance(operator, ast.Gt | ast.GtE) else (left, right)
            return [high] if tiling.lanes.reaches(low) else []
        case ast.Subscript(value=value):
            return _limits(tiling, value, visiting)
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(op=ast.BitOr(), left=one, right=other):
            return _in_every([_limits(tiling, part, visiting) for part in (one, other)])
        case ast.BoolOp(op=ast.Or(), values=parts):
            return _in_every([_limits(tiling, part, visiting) for part in parts])
        case _:
            parts = [child for child in ast.iter_child_nodes(mask) if isinstance(child, ast.expr)]
            found = [_limits(tiling, part, visiting) for part in parts]
            return None if all(each is None for each in found) else [limit for each in found for limit in each or []]


def _limits_of_variable(tiling: Tiling, name: ast.Name, visiting: frozenset[ast.Name]) -> list[ast.expr] | None:
    narrowing = {node.value for node in walk(tiling.function, ast.AugAssign) if isinstance(node.op, ast.BitAnd)}
    values = possible_values(tiling.function, name)
    narrowed = [_limits(tiling, value, visiting) for value in values if value in narrowing]
    found = _in_every([_limits(tiling, value, visiting) for value in values if value not in narrowing])
    return None if found is None else [*found, *(limit for each in narrowed for limit in each or [])]


def _in_every(ways: list[list[ast.expr] | None]) -> list[ast.expr] | None:
    return None if None in ways else [limit for each in ways for limit in each or []]


@functools.lru_cache(maxsize=256)
def _made_from(function: ast.FunctionDef, parameter: str) -> Influence:
    return Influence(function, functools.partial(is_name, name=parameter), loops=False)


def _stops_with_its_loops(tiling: Tiling, access: ast.Call, limits: list[ast.expr], extents: list[str]) -> bool:
    """A loop over one chunk, masked only against the whole, would run on into the next chunk."""
    ends = [each.end for each in tiling.loops if access in ast.walk(each.loop)]
    # How one block size relates to another is the same for every shape, so the gates see that.
    for parameter in {arg.arg for arg in walk(tiling.function.args, ast.arg)} - set(extents) if ends else ():
        given = _made_from(tiling.function, parameter)
        if any(map(given.reaches, ends)) and not any(map(given.reaches, limits)):
            return False
    return True
