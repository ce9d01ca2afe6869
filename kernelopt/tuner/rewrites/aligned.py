"""128-bit loads and stores in a loop over a row of odd width.

Such rows start at any address, so the compiler moves one element at a time. The loop now starts a few masked lanes
early, at a 16-byte boundary, and each block that lies wholly inside the row moves without a mask.
"""

import ast
import textwrap
from dataclasses import dataclass

from kernelopt.source.kernels import call_argument, language_call
from kernelopt.source.module import Splice, fresh_name, names_in, same, stored_names, walk
from kernelopt.tuner.flow import Influence, accesses, is_constant, is_name, lane_extent, only_definition, range_call
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.site import Site

# The results of these depend on which lane holds which element.
LANE_SENSITIVE = (
    "argmax",
    "argmin",
    "cumsum",
    "cumprod",
    "associative_scan",
    "reduce",
    "sort",
    "flip",
    "reshape",
    "dot",
)
HELPERS = {
    "lead": '''\
def {lead}(row_ptr, BLOCK: {tl}.constexpr):
    """How many elements before the row the nearest 16-byte boundary lies."""
    itemsize: {tl}.constexpr = (row_ptr.dtype.element_ty.primitive_bitwidth + 7) // 8
    return (row_ptr.to({tl}.int64) % 16).to({tl}.int32) // itemsize % BLOCK
''',
    "load": """\
def {load}(row_ptr, start, n, other, BLOCK: {tl}.constexpr):
    cols = start + {tl}.arange(0, BLOCK)
    if (start >= 0) & (start + BLOCK <= n) & ((row_ptr + start).to({tl}.int64) % 16 == 0):
        values = {tl}.load({tl}.multiple_of(row_ptr + cols, 16))
    else:
        values = {tl}.load(row_ptr + cols, mask=(cols >= 0) & (cols < n), other=other)
    return values
""",
    "store": """\
def {store}(row_ptr, start, n, values, BLOCK: {tl}.constexpr):
    cols = start + {tl}.arange(0, BLOCK)
    if (start >= 0) & (start + BLOCK <= n) & ((row_ptr + start).to({tl}.int64) % 16 == 0):
        {tl}.store({tl}.multiple_of(row_ptr + cols, 16), values)
    else:
        {tl}.store(row_ptr + cols, values, mask=(cols >= 0) & (cols < n))
""",
}


@dataclass(frozen=True)
class _RowLoop:
    """`for start in range(0, n, BLOCK): cols = start + tl.arange(0, BLOCK)`, with accesses at `base + cols`."""

    loop: ast.For
    range: ast.Call
    cols: str
    bases: dict[ast.Call, ast.expr]
    bounds: list[ast.Compare]  # each `cols < n`


def choices(site: Site) -> list[int]:
    indexed = any(keyword.arg == "return_indices" for keyword in walk(site.kernel.node, ast.keyword))
    loops = [] if indexed or site.uses(*LANE_SENSITIVE) else _row_loops(site)
    odd = any((site.number(ast.unparse(loop.range.args[1])) or 0) % 16 for loop in loops)
    return [1] if odd else []


def _row_loops(site: Site) -> list[_RowLoop]:
    return [found for loop in walk(site.kernel.node, ast.For) if (found := _row_loop(site, loop))]


def _row_loop(site: Site, loop: ast.For) -> _RowLoop | None:
    module, call = site.module, range_call(site.module, loop)
    if call is None or len(call.args) != 3 or not is_constant(call.args[0], 0) or not isinstance(loop.target, ast.Name):
        return None
    start, (_, width, step) = loop.target.id, call.args
    first = next((statement for statement in loop.body if start in names_in(statement)), None)
    if not isinstance(first, ast.Assign) or not _is_columns(site, first.value, start, step):
        return None
    (cols, *_), inside = stored_names(first), ast.Module(loop.body, [])
    if sum(is_name(node, start) for node in ast.walk(inside)) != 1 or stored_names(inside).count(cols) != 1:
        return None
    bounds = [node for node in walk(inside, ast.Compare) if ast.unparse(node) == f"{cols} < {ast.unparse(width)}"]
    lanes = Influence(site.kernel.node, lambda node: language_call(module, node) == "arange")
    bases = {}
    for access, pointer, mask in accesses(module, inside):
        if not lanes.reaches(pointer) and language_call(module, access) == "load":
            continue
        mask = (only_definition(inside, mask.id) if isinstance(mask, ast.Name) else None) or mask
        plain = len(access.args) <= 3 and all(
            k.arg in ("mask", "other", "value", "eviction_policy") for k in access.keywords
        )
        if not (plain and language_call(module, access) in ("load", "store") and mask in bounds):
            return None
        if (
            not isinstance(pointer, ast.BinOp)
            or not isinstance(pointer.op, ast.Add)
            or not is_name(pointer.right, cols)
        ):
            return None
        if lanes.reaches(pointer.left) or names_in(pointer.left) & set(stored_names(inside)):
            return None
        bases[access] = pointer.left
    # Any other use of the columns would now see negative ones.
    uses = sum(is_name(node, cols) for node in ast.walk(inside))
    nested = any(inner is not outer and inner in ast.walk(outer) for outer in bases for inner in bases)
    return (
        _RowLoop(loop, call, cols, bases, bounds)
        if bases and not nested and uses == 1 + len(bases) + len(bounds)
        else None
    )


def _is_columns(site: Site, value: ast.expr, start: str, step: ast.expr) -> bool:
    if not isinstance(value, ast.BinOp) or not isinstance(value.op, ast.Add) or not is_name(value.left, start):
        return False
    lanes = (
        only_definition(site.kernel.node, value.right.id) if isinstance(value.right, ast.Name) else None
    ) or value.right
    return same(ast.Name(lane_extent(site.module, lanes) or ""), step)


def apply(site: Site, _: int) -> Rewritten:
    module = site.module
    names = {kind: fresh_name(f"_aligned_{kind}", module.tree) for kind in HELPERS}
    splices, needed = [], {"lead"}
    for found in _row_loops(site):
        start, width, block = ast.unparse(found.loop.target), *map(module.source, found.range.args[1:])
        # A row's own pointer decides; a weight vector that all rows share is read from the cache anyway.
        rows = Influence(site.kernel.node, lambda node: language_call(module, node) == "program_id")
        leader = max(found.bases.values(), key=rows.reaches)
        splices.append(module.replace(found.range.args[0], f"-{names['lead']}({module.source(leader)}, {block})"))
        for access, base in found.bases.items():
            kind = language_call(module, access) or ""
            needed.add(kind)
            value = _moved_value(access)
            inner = [_both_bounds(site, found, bound) for bound in found.bounds if value and bound in ast.walk(value)]
            arguments = [module.source(base), start, width, module.source(value, inner) if value else "None", block]
            splices.append(module.replace(access, f"{names[kind]}({', '.join(arguments)})"))
        unused = _unused(found)
        splices += [Splice(module.offset(s.lineno), module.offset((s.end_lineno or 0) + 1), "") for s in unused]
        replaced = {node for top in (*found.bases, *unused) for node in ast.walk(top)}
        splices += [_both_bounds(site, found, bound) for bound in found.bounds if bound not in replaced]
    return Rewritten(site.edited([*splices, _helpers(site, names, needed)]), "aligned loads")


def _both_bounds(site: Site, found: _RowLoop, bound: ast.Compare) -> Splice:
    return site.module.replace(bound, f"(({found.cols} >= 0) & ({site.module.source(bound)}))")


def _helpers(site: Site, names: dict[str, str], needed: set[str]) -> Splice:
    module, kernel = site.module, site.kernel.node
    jit = next(d for d in kernel.decorator_list if "jit" in (module.origin(getattr(d, "func", d)) or ""))
    decorator = module.source(getattr(jit, "func", jit))
    step = module.indent(kernel.body[0]).removeprefix(module.indent(kernel))
    text = "".join(
        f"@{decorator}\n{HELPERS[kind].format(tl=site.tl, **names)}\n\n" for kind in HELPERS if kind in needed
    )
    line = kernel.decorator_list[0].lineno
    while line > 1 and module.lines[line - 2].lstrip().startswith("#"):
        line -= 1
    return Splice(
        module.offset(line), module.offset(line), textwrap.indent(text.replace("    ", step), module.indent(kernel))
    )


def _unused(found: _RowLoop) -> list[ast.stmt]:
    """The loop's `mask = ...` and `cols = ...`, where only the accesses that are replaced read them."""
    values = (_moved_value(access) for access in found.bases)
    gone = {node for access in found.bases for node in ast.walk(access)}
    gone -= {node for value in values if value for node in ast.walk(value)}
    assignments = [statement for statement in found.loop.body if isinstance(statement, ast.Assign)]
    masks = [statement for statement in assignments if statement.value in found.bounds]
    unused: list[ast.stmt] = []
    for statement in [*masks, *(each for each in assignments if found.cols in stored_names(each))]:
        readers = (name for name in walk(found.loop, ast.Name) if name.id in stored_names(statement))
        if all(name in gone or isinstance(name.ctx, ast.Store) for name in readers):
            unused.append(statement)
            gone.update(ast.walk(statement))
    return unused


def _moved_value(access: ast.Call) -> ast.expr | None:
    """What a store stores, or what a load fills masked lanes with."""
    is_store = ast.unparse(access.func).endswith("store")
    return call_argument(access, 1, "value") if is_store else call_argument(access, 2, "other")


REWRITE = Rewrite("aligned", choices, apply)
