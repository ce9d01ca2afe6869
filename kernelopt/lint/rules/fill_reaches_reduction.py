import ast
import math
from collections.abc import Iterator

from kernelopt.lint.analysis.grids import fits_exactly
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.padding import HUGE, Padding, Paddings
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.types import FLOATS, INTEGERS, REDUCTIONS
from kernelopt.lint.analysis.values import COMPARISONS, Value, number, sources
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

NEUTRAL = {"sum": "0.0", "product": "1.0", "max": 'float("-inf")', "min": 'float("inf")'}
COMBINING: dict[type, str] = {ast.Add: "sum", ast.Mult: "product"}
WRONG = """
    @triton.jit
    def largest(x, out, n, BLOCK: tl.constexpr):
        cols = tl.arange(0, BLOCK)
        values = tl.load(x + cols, mask=cols < n, other=0.0)
        tl.store(out, tl.max(values))
"""
RIGHT = WRONG.replace("0.0", 'float("-inf")')


@rule("KO203", "fill-reaches-reduction", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """The value that fills masked lanes changes the result of a reduction.

    The fill is followed through arithmetic, comparisons and `tl.dot`, so a zero that has become `-mean` or `exp(0)`
    counts in a sum. A maximum of magnitudes, or one that is clamped at the fill anyway, is left alone. If your data
    cannot be negative, a maximum over zeros is right: suppress the finding there.

    The editor offers the neutral fill. That is not a safe fix, since other code may use the same block.
    """
    for kernel in program.kernels:
        paddings = Paddings(kernel.algebra)
        for call in kernel.all(*REDUCTIONS, "tl.reduce", "tl.softmax"):
            block, kind = call.argument(0, "input"), _kind(call)
            if not (kind and block and block.shape):
                continue
            axis, rank = call.argument(1, "dim" if call.op == "tl.softmax" else "axis"), len(block.shape)
            if call.op == "tl.softmax" and rank > 1 and not axis:
                continue
            chosen = number(axis) if axis else None
            axes = [rank - 1 - chosen % rank] if isinstance(chosen, int) else [] if axis else range(rank)
            for padding in (paddings.of(block, each) for each in axes):
                if padding and _matters(kernel, call, kind, padding) and not fits_exactly(kernel, padding.bound):
                    yield _problem(program, call, kind, padding)


def _kind(call: Value) -> str | None:
    if call.op != "tl.reduce":
        return call.op[-3:]  # tl.softmax wants the fill of a maximum
    combine = call.argument(2, "combine_fn")
    last = combine.detail.node.body[-1] if combine and combine.op == "function" else None
    result = last.value if isinstance(last, ast.Return) else None
    if isinstance(result, ast.Call) and isinstance(result.func, ast.Attribute):
        is_direct = all(isinstance(each, ast.Name) for each in result.args)
        return {"maximum": "max", "minimum": "min"}.get(result.func.attr) if is_direct else None
    is_plain = (
        isinstance(result, ast.BinOp) and isinstance(result.left, ast.Name) and isinstance(result.right, ast.Name)
    )
    return COMBINING.get(type(result.op)) if is_plain and isinstance(result, ast.BinOp) else None


def _matters(kernel: Kernel, call: Value, kind: str, padding: Padding) -> bool:
    value = padding.value
    if call.op == "tl.softmax":
        return value is None or value > -HUGE
    if kind == "sum":
        return (value is None or abs(value) > 1e-6) and not _is_corrected(kernel, call, padding)
    if value is None or kind == "product":
        return value not in (None, 1)
    if (kind == "max" and (value <= -HUGE or (not padding.is_signed and value <= 1e-3))) or (
        kind == "min" and value >= HUGE
    ):
        return False
    if kind == "max" and value == padding.fill < 0:
        return False  # chosen to lie below the data
    if kind == "max" and value <= 0 and _may_be_counts(kernel, call, padding):
        return False
    clamps = ("tl.maximum", "builtins.max") if kind == "max" else ("tl.minimum", "builtins.min")
    users = list(kernel.users.get(call, ()))
    if value == 0:  # which a scale leaves as it is
        users += [user for each in users if each.op in ("*", "/") for user in kernel.users.get(each, ())]
    if users and all(_ignores(each, kind, value) for each in users):
        return False
    limits = [number(other) for each in users if each.op in clamps for other in each.args]
    return not any(each is not None and (each >= value if kind == "max" else each <= value) for each in limits)


def _is_corrected(kernel: Kernel, total: Value, padding: Padding) -> bool:
    """The padding's share, which goes by `BLOCK - n`, is taken off again."""
    size, users = padding.bound.lane.value.args[-1], kernel.users.get(total, ())
    terms = [term for each in users if each.op in ("+", "-") for term in each.args if term is not total]
    return any(each.op == "-" and size in each.args for each in sources(*terms))


def _ignores(user: Value, kind: str, fill: float) -> bool:
    """`tl.min(x) >= 0` asks whether every lane passes, and a fill that passes changes nothing."""
    limit = number(user.args[1]) if user.op in ("<", "<=", ">", ">=") else None
    return limit is not None and COMPARISONS[user.op](fill, limit) == ((user.op[0] == ">") == (kind == "min"))


def _may_be_counts(kernel: Kernel, call: Value, padding: Padding) -> bool:
    """Lengths and indices are not negative."""
    if call.args and call.args[0].dtype in (*FLOATS, *INTEGERS):
        return call.args[0].dtype in INTEGERS
    is_counted_with = any(
        each.op in ("builtins.range", "tl.range", "tl.cdiv", "//", "<", ">") for each in kernel.users.get(call, ())
    )
    return isinstance(padding.fill, int) and is_counted_with


def _problem(program: Program, call: Value, kind: str, padding: Padding) -> Problem:
    source, fill, value = padding.source, padding.fill, padding.value
    has_fill = source.op != "tl.load" or source.argument(2, "other")
    held = f"are filled with {fill:g}" if has_fill else "have no `other`"
    if value == fill:
        message = f"masked lanes {held} and take part in {call.op}; fill them with {NEUTRAL[kind]}"
        return Problem(source.node, message, ((call.node, "they are reduced here"),), _fix(program, source, kind))
    now = (
        "are no longer zero" if value is None else f"have become {value:g}" if math.isfinite(value) else "are infinite"
    )
    message = f"masked lanes {now} here, and take part in {call.op}; reduce tl.where(mask, ..., {NEUTRAL[kind]})"
    return Problem(call.node, message, ((source.node, f"they {held} here"),))


def _fix(program: Program, load: Value, kind: str) -> Fix | None:
    node = load.node
    if load.op != "tl.load" or not isinstance(node, ast.Call):
        return None
    written = [*node.args[2:3], *(each.value for each in node.keywords if each.arg == "other")]
    module, fill = program.module, NEUTRAL[kind]
    splice = module.replace(written[0], fill) if written else module.append_arguments(node, [f"other={fill}"])
    return Fix(f"Fill with {fill}", (splice,), safe=False)
