import ast
import itertools
import re
from collections.abc import Iterator

from kernelopt.lint.analysis.helion import LOOPS, HelionKernel, is_one_size
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @helion.kernel
    def double(x):
        out = torch.empty_like(x)
        for rows, cols in hl.tile(x.size(0), x.size(1)):
            out[rows, cols] = x[rows, cols] * 2
        return out
"""
RIGHT = WRONG.replace("x.size(0), x.size(1)", "[x.size(0), x.size(1)]")


@rule("KO501", "helion-loop", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A Helion kernel's tile loops are missing, misplaced or unpacked wrongly.

    A kernel needs a `for` directly over `hl.tile` or `hl.grid`. The outermost ones stand at the top level of the
    function, with no statement between them, and have one variable for each size. `hl.tile(m, n)` is one range from m
    to n; two axes are `hl.tile([m, n])`.
    """
    # A function that another kernel names, such as the combiner of a scan, is compiled as a part of that one.
    used = {word for each in program.helion_kernels if each.loops for word in re.findall(r"\w+", each.text)}
    for kernel in program.helion_kernels:
        statements = (*kernel.host, *kernel.loops, *kernel.device)
        headers = {each.iter for each in statements if isinstance(each, ast.For)}
        stray = [
            node
            for each in statements
            for node in kernel.nodes[each]
            if node not in headers and kernel.function(node) in LOOPS
        ]
        for call in stray:
            yield Problem(call, f"{kernel.function(call)} works only directly in a `for` statement")
        body = kernel.definition.node.body
        if (
            not kernel.loops
            and not stray
            and kernel.definition.node.name not in used
            and not any(
                isinstance(each, ast.For)
                and isinstance(each.iter, ast.Call)
                and "range" not in ast.unparse(each.iter.func)
                for each in kernel.host
            )
        ):
            yield Problem(kernel.definition.node, "a Helion kernel needs a loop over hl.tile or hl.grid")
        for loop in (each for each in kernel.loops if each not in body):
            yield Problem(
                loop, "the outermost tile loop must be at the top level of the kernel, not under an `if` or a loop"
            )
        places = [position for position, each in enumerate(body) if each in kernel.loops]
        for first, second in itertools.pairwise(places):
            for each in body[first + 1 : second]:
                if not isinstance(each, ast.Expr | ast.Pass):  # hl.barrier() may stand there
                    yield Problem(each, "no statement may stand between two tile loops; move it above the first")
        for each in statements:
            if isinstance(each, ast.For) and kernel.function(each.iter) in LOOPS:
                yield from _unpacking(kernel, each)


def _unpacking(kernel: HelionKernel, loop: ast.For) -> Iterator[Problem]:
    if not (isinstance(loop.target, ast.Tuple) and isinstance(loop.iter, ast.Call) and loop.iter.args):
        return
    sizes, wanted = loop.iter.args[0], len(loop.target.elts)
    if isinstance(sizes, ast.List | ast.Tuple):
        is_open = any(isinstance(each, ast.Starred) for each in (*sizes.elts, *loop.target.elts))
        if len(sizes.elts) != wanted and not is_open:
            yield Problem(loop.iter, f"this gives {len(sizes.elts)} tiles at a time, but the loop unpacks {wanted}")
    elif is_one_size(kernel, sizes):
        yield Problem(loop.iter, f"this gives one tile at a time; for {wanted} axes, pass their sizes as one list")
