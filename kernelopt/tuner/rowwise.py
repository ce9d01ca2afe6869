"""Understands kernels in which one program holds one whole row in one block.

Such a kernel has no loops, only elementwise arithmetic and reductions of the row, so its lanes can be laid out
in other ways. Anything that is not recognised makes the kernel "not row-wise", and it is left alone.
"""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from kernelopt.source.kernels import call_argument, language_call, language_calls
from kernelopt.source.module import Splice, fresh_name, names_in, walk
from kernelopt.source.project import Outside, Symbol
from kernelopt.tuner.arguments import binds_names, set_by_heuristics
from kernelopt.tuner.flow import (
    Influence,
    accesses,
    is_constant,
    is_name,
    lane_extent,
    only_definition,
    program_axis,
    without_casts,
)
from kernelopt.tuner.helpers import Function, definitions
from kernelopt.tuner.site import Site

ROW, LANE = "row", "lane"
REDUCTIONS = {"sum": "total", "max": "peak", "min": "least"}  # each to a name for its result
FLOAT_ONLY = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sqrt_rn", "sigmoid", "sin", "cos", "erf", "tanh")
HINTS = ("assume", "static_assert")
ELEMENTWISE = {
    *FLOAT_ONLY,
    "abs",
    "cast",
    "ceil",
    "clamp",
    "div_rn",
    "fdiv",
    "floor",
    "fma",
    "maximum",
    "minimum",
    "where",
}
Kind = frozenset[str]


class _Unrecognised(Exception):
    pass


@dataclass(frozen=True)
class RowKernel:
    block: str  # the parameter that gives the block its length
    width: str  # the parameter that the lanes are masked against
    lanes: ast.Call
    kinds: dict[ast.AST, Kind]  # of each expression: whether it differs between rows, and between lanes
    reductions: list[ast.Call]  # of values that differ between lanes

    def varies(self, node: ast.AST | None, by: str) -> bool:
        return node is not None and by in self.kinds.get(node, ())


@functools.lru_cache(maxsize=64)
def analyse(site: Site) -> RowKernel | None:
    module, kernel = site.module, site.kernel
    aranges = language_calls(module, kernel.node, "arange")
    block = lane_extent(module, aranges[0]) if len(aranges) == 1 else None
    if block is None or block not in kernel.constexprs or site.autotune or not _has_plain_launch(site):
        return None
    # An assertion about the block is checked again when a new size compiles.
    asserted = {node for call in language_calls(module, kernel.node, "static_assert") for node in ast.walk(call)}
    if sum(is_name(node, block) and node not in asserted for top in kernel.body for node in ast.walk(top)) != 1:
        return None
    bounds = [node for node in walk(kernel.node, ast.Compare) if _bounds_lanes(site, node, aranges[0])]
    widths = {ast.unparse(bound.comparators[0]) for bound in bounds}
    if len(widths) != 1 or not 0 < (site.number(width := widths.pop()) or 0) <= (site.number(block) or 0):
        return None
    reader = _Reader(site)
    try:
        reader.statements(kernel.body, {})
    except _Unrecognised:
        return None
    found = RowKernel(block, width, aranges[0], reader.kinds, reader.reductions)
    masks = Influence(kernel.node, bounds.__contains__)
    unmasked = any(found.varies(p, LANE) and not masks.reaches(mask) for _, p, mask in accesses(module, kernel.node))
    shown = all(site.launch.argument(name) and not set_by_heuristics(site, name) for name in (block, width))
    return found if shown and not unmasked else None


def _has_plain_launch(site: Site) -> bool:
    """With a grid of `(rows,)` or `(rows, 1, 1)`."""
    axes = site.grid_axes if isinstance(site.resolved(site.launch.grid), ast.Tuple) and not binds_names(site) else None
    return axes is not None and bool(axes) and all(is_constant(axis, 1) for axis in axes[1:])


def simple_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    return (node for top in body for node in walk(top, ast.stmt) if not isinstance(node, ast.If))


def with_named_reductions(site: Site) -> Site:
    """The site with each reduction in a statement of its own, `name = tl.sum(...)`."""
    while row := analyse(site):
        statements = sorted(simple_statements(site.kernel.body), key=lambda statement: statement.lineno)
        buried = [
            (statement, call)
            for statement in statements
            for call in reversed(list(walk(statement, ast.Call)))  # the innermost first
            if call in row.reductions and not (isinstance(statement, ast.Assign) and statement.value is call)
        ]
        if not buried:
            break
        statement, call = buried[0]
        name = fresh_name(REDUCTIONS[language_call(site.module, call) or ""], site.kernel.node)
        hoisted = site.module.lines_before(statement, [f"{name} = {site.module.source(call)}"])
        splices: list[Splice] = [hoisted, site.module.replace(call, name)]
        site = site.edited(splices)
    return site


def _bounds_lanes(site: Site, comparison: ast.Compare, lanes: ast.Call) -> bool:
    left, right = comparison.left, comparison.comparators[0]
    return (
        [type(op) for op in comparison.ops] == [ast.Lt]
        and isinstance(left, ast.Name)
        and without_casts(site.module, only_definition(site.kernel.node, left.id) or left) is lanes
        and isinstance(right, ast.Name)
        and right.id in site.kernel.parameters
        and not any(
            is_name(node, right.id) and isinstance(node.ctx, ast.Store) for node in walk(site.kernel.node, ast.Name)
        )
    )


class _Reader:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.kinds: dict[ast.AST, Kind] = {}
        self.reductions: list[ast.Call] = []

    def statements(self, body: list[ast.stmt], names: dict[str, Kind]) -> None:
        for statement in body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    self._bind(statement, name, self._kind(value, names), names, name in names_in(value))
                case ast.AugAssign(target=ast.Name(id=name), value=value):
                    self._bind(statement, name, self._kind(value, names) | names.get(name, frozenset()), names, True)
                case ast.Expr(value=value) if language_call(self._site.module, value) == "store":
                    self.kinds[statement] = self._kind(value, names)
                case ast.Expr(value=ast.Call() as call) if language_call(self._site.module, call) in HINTS:
                    self.kinds[call] = frozenset().union(*(self._kind(argument, names) for argument in call.args))
                    if LANE in self.kinds[call] or call.keywords:
                        raise _Unrecognised
                case ast.If(test=test, body=then, orelse=otherwise) if not self._kind(test, names):
                    one, other = dict(names), dict(names)
                    self.statements(then, one)
                    self.statements(otherwise, other)
                    if any(one[name] != other[name] for name in one.keys() & other.keys()):
                        raise _Unrecognised
                    names.update(one | other)
                case _:
                    raise _Unrecognised

    def _bind(self, statement: ast.stmt, name: str, kind: Kind, names: dict[str, Kind], reads_itself: bool) -> None:
        # A name that is a scalar on one line and a block on the next cannot be copied for a second block or a loop.
        was_defined = name in names or name in self._site.kernel.parameters
        if (was_defined or reads_itself) and (LANE in kind) != (LANE in names.get(name, ())):
            raise _Unrecognised
        names[name] = self.kinds[statement] = kind

    def _kind(self, node: ast.expr, names: dict[str, Kind]) -> Kind:
        kind: Kind
        if isinstance(node, ast.Name):
            kind = names.get(node.id, frozenset())
        elif isinstance(node, ast.Call):
            kind = self._call(node, names)
        elif isinstance(node, ast.Attribute) and node.attr not in ("shape", "numel", "T"):
            self._kind(node.value, names)  # a dtype or a constant, whatever it is taken from
            kind = frozenset()
        elif isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Constant | ast.BoolOp | ast.IfExp):
            kind = frozenset().union(
                *(self._kind(child, names) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            )
            if kind and isinstance(node, ast.BoolOp | ast.IfExp):
                raise _Unrecognised
        else:
            raise _Unrecognised
        self.kinds[node] = kind
        return kind

    def _call(self, call: ast.Call, names: dict[str, Kind]) -> Kind:
        site, module = self._site, self._site.module
        operands = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "cast") and not module.origin(call.func):
            operands.append(call.func.value)
        elif program_axis(module, call) == 0:
            return frozenset([ROW])
        elif lane_extent(module, call):
            return frozenset([LANE])
        elif language_call(module, call) in REDUCTIONS:
            axis = call_argument(call, 1, "axis")
            kind = self._kind(operands[0], names)
            if (
                LANE not in kind
                or not call.args
                or len(operands) != 1 + (axis is not None)
                or not (axis is None or ast.unparse(axis) in ("0", "-1"))
            ):
                raise _Unrecognised
            self.reductions.append(call)
            return kind - {LANE}
        elif language_call(module, call) not in ("load", "store") and not _is_elementwise(site, site.function, call):
            raise _Unrecognised
        return frozenset().union(*(self._kind(operand, names) for operand in operands))


def _is_elementwise(site: Site, user: Function, call: ast.Call, callers: tuple[Function, ...] = ()) -> bool:
    """Under every definition that its name may have."""
    if is_name(call.func, "float") or (isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "cast")):
        return True
    for meaning in site.project.meanings(user.path, call.func):
        if isinstance(meaning, Symbol):
            helpers = definitions(site.project, meaning)
            if not helpers or not all(_is_plain(site, helper, (*callers, user)) for helper in helpers):
                return False
        elif not isinstance(meaning, Outside) or not _is_elementwise_in_triton(meaning.dotted):
            return False
    return True


def _is_elementwise_in_triton(dotted: str) -> bool:
    return ".libdevice." in dotted or (dotted.startswith("triton.language.") and dotted.split(".")[-1] in ELEMENTWISE)


def _is_plain(site: Site, helper: Function, callers: tuple[Function, ...]) -> bool:
    nodes = list(ast.walk(helper.body))
    if helper in callers or any(isinstance(node, ast.Subscript | ast.For | ast.While | ast.If) for node in nodes):
        return False
    return all(_is_elementwise(site, helper, node, callers) for node in nodes if isinstance(node, ast.Call))
