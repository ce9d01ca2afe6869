import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.sizes import sizes_in
from kernelopt.lint.analysis.values import Value, sources
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

WRONG = """
    @triton.jit
    def fill(out, BLOCK):
        tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)
"""
RIGHT = WRONG.replace("BLOCK):", "BLOCK: tl.constexpr):")


@rule("KO101", "runtime-size", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A block's size is not a compile-time constant.

    The bounds of `tl.arange` and `tl.static_range`, and shapes, must be `tl.constexpr`. A plain assignment in a kernel
    makes a run-time value even of a constant, so write `HALF: tl.constexpr = BLOCK // 2`.

    The fix adds the annotation.
    """
    for kernel in program.kernels:
        blamed: set[ast.AST] = set()
        for call, size, _ in sizes_in(kernel):
            if size.static is not False and size.op != "tensor":
                continue
            causes = [each for each in _causes(size) if each.node not in blamed]
            blamed.update(each.node for each in causes)
            if not causes:  # one finding for each cause
                continue
            cause = causes[0]
            if cause.op == "param":
                why = f"{cause.detail} is not annotated tl.constexpr"
            elif cause.op == "tensor":
                why = "an assignment without `: tl.constexpr` makes a run-time value"
            else:
                why = f"{program.quote(cause)} is known only at run time"
            related = ((cause.node, "it becomes a run-time value here"),)
            yield Problem(
                call.node, f"{call.op} needs a compile-time size, but {why}", related, _fix(program, kernel, cause)
            )


def _causes(size: Value) -> list[Value]:
    """The run-time values that it starts from."""

    def is_run_time(value: Value) -> bool:
        return value.static is False or value.op == "tensor"

    return [each for each in sources(size) if is_run_time(each) and not any(map(is_run_time, each.args))]


def _fix(program: Program, kernel: Kernel, cause: Value) -> Fix | None:
    node, spelling = cause.node, program.spelling("triton.language.constexpr")
    if isinstance(node, ast.arg) and not node.annotation:
        name, place = node.arg, program.module.stop(node)
        # A size of the data would be compiled for anew at each value, and is seldom a power of two.
        is_safe = not any(
            name in each.arguments and each.arguments[name].op in ("size", "numel") for each in kernel.launches
        )
    elif isinstance(node, ast.Assign) and len(node.targets) == 1 and isinstance(target := node.targets[0], ast.Name):
        name, place, is_safe = target.id, program.module.stop(target), True
    else:
        return None
    if not spelling or kernel.assignments[name] != isinstance(node, ast.Assign):  # a constexpr cannot be assigned again
        return None
    return Fix(f"Annotate {name} as {spelling}", (Splice(place, place, f": {spelling}"),), is_safe)
