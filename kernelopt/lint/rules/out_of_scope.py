from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.jit
    def last(x, out, n):
        for i in range(n):
            value = tl.load(x + i).to(tl.float32)
        tl.store(out, value)
"""
RIGHT = WRONG.replace("        for i", "        value = 0.0\n        for i")


@rule("KO107", "out-of-scope", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A variable is used after the loop, or the run-time `if`, that first assigns it.

    Unlike Python, Triton ends a variable with the block that defines it, unless both sides of an `if` do.
    """
    for _, use in program.each("stray"):
        unbound = use.args[0]
        where = "a loop" if unbound.args[0].op == "loop" else "one side of a run-time `if`"
        message = f"{use.detail} is assigned only inside {where}, and ends with it; give it a value beforehand"
        yield Problem(use.node, message, ((unbound.args[0].node, "it ends with this block"),))
