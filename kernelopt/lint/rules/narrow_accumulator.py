import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.device import is_run_time_loop
from kernelopt.lint.analysis.helion import HelionKernel
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.types import HALVES, dtype_named, surely_differ
from kernelopt.lint.analysis.values import Value, number, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

SMALL = ("int8", "uint8")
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
    """A loop adds up in float16, bfloat16 or 8-bit integers.

    The error grows with the number of terms: adding 1 stops having any effect at 2,048 in float16, and at 256 in
    bfloat16. Accumulate in float32, and cast once at the end. A running maximum loses nothing, and is left alone.
    Helion's `hl.zeros` is checked too.
    An atomic sum or a `tl.sum` in half precision gets a hint, since it may have few terms.

    The editor offers float32 for the accumulator. That is not a safe fix: casts in the loop must go too.
    """
    for _, atomic in program.each("tl.atomic_add"):
        if atomic.dtype in HALVES:
            yield Problem(atomic.node, f"this adds up in {atomic.dtype}; use a float32 buffer", severity="hint")
    for _, total in program.each("tl.sum"):
        dtype = dtype_named(total.argument(None, "dtype")) or total.dtype
        if dtype in HALVES and not total.place.loops and total.args and total.args[0].op != "after":
            yield Problem(total.node, f"this adds up in {dtype}; cast to tl.float32 first", severity="hint")
    for helion in program.helion_kernels:
        yield from _in_helion(helion)
    for kernel, after in program.each("after"):
        initial, final, head = after.args
        if not _adds_to(final, head) or surely_differ(initial, final) or _is_short(head.place.loops[-1]):
            continue
        if initial.dtype not in HALVES and (cast := _rounding(final)):
            message = f"{after.detail} is rounded to {cast.dtype} in each pass, so its error grows with the loop"
            yield Problem(cast.node, message)
            continue
        if not ((start := _start(initial)) and (dtype := _narrow_dtype(kernel, start))):
            continue
        # An unrolled loop lets the type change, and a float32 term then widens the sum.
        if is_run_time_loop(head.place.loops[-1]) or _stays_narrow(final, head):
            harm = (
                "which soon wraps; use tl.int32"
                if dtype in SMALL
                else "so its error grows with the loop; use tl.float32"
            )
            message = f"{after.detail} adds up in {dtype}, {harm}"
            yield Problem(start.node, message, ((after.node, "it is added to here"),), _fix(program, start, dtype))


def _in_helion(kernel: HelionKernel) -> Iterator[Problem]:
    made: dict[str, tuple[ast.Call, str]] = {}
    for statement in kernel.device:
        if isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call):
            given = [*call.args[1:], *(each.value for each in call.keywords)]
            dtypes = [each.attr for each in given if isinstance(each, ast.Attribute) and each.attr in HALVES]
            if dtypes and kernel.function(call) == "hl.zeros" and isinstance(statement.targets[0], ast.Name):
                made[statement.targets[0].id] = call, dtypes[0]
        elif isinstance(statement, ast.For):
            for name in [name for each in statement.body if (name := _summed(kernel, each)) in made]:
                if found := made.pop(name or "", None):
                    message = f"{name} adds up in {found[1]}, so its error grows with the loop; use torch.float32"
                    yield Problem(found[0], message)


def _summed(kernel: HelionKernel, statement: ast.stmt) -> str | None:
    """The variable of `acc += x`, `acc = acc + x` or `acc = torch.addmm(acc, a, b)`."""
    if isinstance(statement, ast.AugAssign):
        return ast.unparse(statement.target) if isinstance(statement.op, ast.Add) else None
    if not isinstance(statement, ast.Assign):
        return None
    name, value = ast.unparse(statement.targets[0]), statement.value
    if isinstance(value, ast.Call) and kernel.function(value) in ("torch.addmm", "torch.baddbmm") and value.args:
        return name if ast.unparse(value.args[0]) == name else None
    is_sum = isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add) and ast.unparse(value.left) == name
    return name if is_sum else None


def _narrow_dtype(kernel: Kernel, start: Value) -> str | None:
    """As it is written, or as a launch passes it: for a constexpr, or as that of a tensor."""
    named = start.argument(2 if start.op == "tl.full" else 1, "dtype")
    if start.dtype or not named:
        return start.dtype if start.dtype in HALVES else None
    given = [each for launch in kernel.launches if named.op == "param" and (each := kernel.given(launch, named))]
    for dtype in (each for each in (named, *given) if each.op == "global"):
        if (name := dtype.detail.rpartition(".")[2]) in (*HALVES, *SMALL):
            return str(name)
    pointer = named.args[0].args[0] if named.detail == "element_ty" and named.args[0].op == "attr" else None
    for launch in kernel.launches if pointer else ():
        tensor = launch.arguments.get(pointer.base or "") if pointer else None
        if tensor and tensor.key in launch.facts.halves:
            return "half precision"
    return None


def _rounding(final: Value) -> Value | None:
    """A cast of the whole sum to half precision."""
    while final.op == "tl.cast" and final.args:
        if final.dtype in HALVES:
            return final
        final = final.args[0]
    return None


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


def _fix(program: Program, start: Value, dtype: str) -> Fix | None:
    wide = "int32" if dtype in SMALL else "float32"
    spelling, node = program.spelling(f"triton.language.{wide}"), start.node
    if not (spelling and start.op in ("tl.zeros", "tl.full") and isinstance(node, ast.Call)):
        return None
    written = [*(each.value for each in node.keywords if each.arg == "dtype"), *node.args[-1:]]
    return Fix(f"Accumulate in {wide}", (program.module.replace(written[0], spelling),), safe=False)
