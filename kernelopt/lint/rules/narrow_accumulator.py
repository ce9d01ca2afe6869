import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.types import HALVES, surely_differ
from kernelopt.lint.analysis.values import Value, number, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

FEW = 4  # additions, whose rounding is no worse than that of the inputs
WRONG = """
    @triton.jit
    def column_sums(x, out, rows, WIDTH: tl.constexpr):
        acc = tl.zeros([WIDTH], dtype=tl.float16)
        for row in range(rows):
            acc += tl.load(x + row * WIDTH + tl.arange(0, WIDTH)).to(tl.float16)
        tl.store(out + tl.arange(0, WIDTH), acc)
"""
RIGHT = WRONG.replace("float16", "float32")


@rule("KO206", "narrow-accumulator", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A loop adds up in float16 or bfloat16.

    The error grows with the number of terms: adding 1 stops having any effect at 2,048 in float16, and at 256 in
    bfloat16. Accumulate in float32, and cast once at the end. A running maximum loses nothing, and is left alone.
    An atomic sum into such a tensor gets a hint, since it may have few terms.

    The editor offers float32 for the accumulator. That is not a safe fix: casts in the loop must go too.
    """
    for _, atomic in program.each("tl.atomic_add"):
        if atomic.dtype in HALVES:
            yield Problem(atomic.node, f"this adds up in {atomic.dtype}; use a float32 buffer", severity="hint")
    for _, after in program.each("after"):
        initial, final, head = after.args
        if initial.dtype not in HALVES or not (start := _start(initial)) or surely_differ(initial, final):
            continue
        # An unrolled loop lets the type change, and a float32 term then widens the sum.
        if _adds_to(final, head) and not _is_short(head.place.loops[-1]) and (head.dtype or _stays_narrow(final, head)):
            message = f"{after.detail} adds up in {initial.dtype}, so its error grows with the loop; use tl.float32"
            yield Problem(start.node, message, ((after.node, "it is added to here"),), _fix(program, start))


def _is_short(loop: Value) -> bool:
    start, stop, step = [number(each) for each in loop.args] or (None, None, None)
    return start is not None and stop is not None and bool(step and (stop - start) / step <= FEW)


def _start(initial: Value) -> Value | None:
    """Where the accumulator is made, also from inside nested loops."""
    while initial.op == "carried":
        initial = initial.args[0]
    return initial if initial.op in ("tl.zeros", "tl.full", "tl.zeros_like", "tl.cast") else None


def _adds_to(final: Value, head: Value, fuel: int = 4) -> bool:
    final = uncast(final)
    if not fuel:
        return False
    if final.op == "either":
        return any(_adds_to(each, head, fuel - 1) for each in final.args[1:])
    terms = (
        [final.argument(2, "acc" if final.op == "tl.dot" else "z")]
        if final.op in ("tl.dot", "tl.fma")
        else final.args
        if final.op in ("+", "-")
        else ()
    )
    scaled = [factor for each in terms if each and each.op == "*" for factor in each.args]
    return any(each and (uncast(each) is head or _adds_to(each, head, fuel - 1)) for each in (*terms, *scaled))


def _stays_narrow(final: Value, head: Value) -> bool:
    return final.dtype in HALVES or (
        final.op == "+" and all(each is head or each.dtype in HALVES for each in final.args)
    )


def _fix(program: Program, start: Value) -> Fix | None:
    spelling, node = program.spelling("triton.language.float32"), start.node
    if not (spelling and start.op in ("tl.zeros", "tl.full") and isinstance(node, ast.Call)):
        return None
    written = [*(each.value for each in node.keywords if each.arg == "dtype"), *node.args[-1:]]
    return Fix("Accumulate in float32", (program.module.replace(written[0], spelling),), safe=False)
