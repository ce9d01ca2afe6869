import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.device import is_run_time, is_run_time_loop
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.rule import Problem, rule

REFUSED: dict[type, str] = {
    ast.Break: "`break`; use a `while` loop with the condition in its test",
    ast.Continue: "`continue`; put the rest of the loop under an `if`",
    ast.Try: "`try`",
    ast.Raise: "`raise`; use tl.static_assert or tl.device_assert",
    ast.Delete: "`del`",
    ast.Import: "an import in a kernel",
    ast.ImportFrom: "an import in a kernel",
    ast.Global: "`global`",
    ast.Nonlocal: "`nonlocal`",
    ast.Match: "`match`",
    ast.ClassDef: "a class in a kernel",
    ast.FunctionDef: "a function inside a kernel; move it out, under @triton.jit",
    ast.Assign: "an assignment with several targets",
    ast.Lambda: "`lambda`",
    ast.Dict: "a dict",
    ast.Set: "a set",
}
WRONG = """
    @triton.jit
    def find_zero(x, out, n):
        found = n
        for i in range(n):
            if tl.load(x + i) == 0:
                found = i
                break
        tl.store(out, found)
"""
RIGHT = """
    @triton.jit
    def find_zero(x, out, n):
        i = 0
        while (i < n) & (tl.load(x + i, mask=i < n, other=0) != 0):
            i += 1
        tl.store(out, i)
"""


@rule("KO105", "unsupported-syntax", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A kernel uses Python that Triton cannot compile.

    That is `break`, `continue`, `return` inside a loop, a loop's `else`, a `for` over anything but a range, `try`,
    `raise`, inner functions, `in`, `**` on a run-time value, and indexing a block or a pointer.
    """
    for kernel in program.kernels:
        for each in kernel.all("unsupported"):
            if (what := REFUSED.get(type(each.node))) and not _refuses_on_purpose(each):
                yield Problem(each.node, f"Triton cannot compile {what}")
        yield from _loops(kernel)
        yield from _operators(kernel)


def _refuses_on_purpose(statement: Value) -> bool:
    """Under a compile-time condition, a `raise` stops the compilation just when it is meant to."""
    return isinstance(statement.node, ast.Raise) and not all(
        is_run_time(each) for each, _ in statement.place.conditions
    )


def _loops(kernel: Kernel) -> Iterator[Problem]:
    for each in kernel.all("return"):
        if any(map(is_run_time_loop, each.place.loops)):
            yield Problem(each.node, "Triton cannot compile `return` inside a loop; use a `while` loop with a flag")
    for loop in kernel.all("loop"):
        node = loop.node
        if isinstance(node, ast.For) and not isinstance(node.iter, ast.Call):
            yield Problem(node.iter, "a kernel can loop only over range, tl.range or tl.static_range")
        elif isinstance(node, ast.For | ast.While) and node.orelse and is_run_time_loop(loop):
            yield Problem(node, "Triton cannot compile a loop's `else`")


def _operators(kernel: Kernel) -> Iterator[Problem]:
    for each in kernel.all("in"):
        yield Problem(each.node, "Triton cannot compile `in`; compare with `==` and `or`")
    for each in kernel.all("**"):
        if each.static is False:
            yield Problem(each.node, "Triton has no `**` for run-time values; multiply, or use libdevice.pow")
    indexed = kernel.all("index", "item assignment")
    dereferenced = {each.pointer.base for each in kernel.accesses if each.pointer.is_block} if indexed else set()
    for each in indexed:
        owner, index = each.args[0], each.args[-1]
        if (
            owner.op == "param"
            and owner.static is False
            and (owner.dtype or index.is_block or owner.detail in dereferenced)
        ):
            yield Problem(
                each.node, f"a pointer cannot be indexed; use tl.load or tl.store on {owner.detail} + offsets"
            )
        elif owner.is_block and each.op != "index":
            yield Problem(each.node, "a block's elements cannot be assigned; use tl.where")
        elif owner.is_block and (index.op == "slice" or isinstance(index.detail, int) or index.static is False):
            yield Problem(each.node, "a block can be indexed only with `None` and `:`; use a mask, or tl.gather")
