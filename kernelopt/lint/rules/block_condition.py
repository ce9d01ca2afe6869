from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.jit
    def relu(x, BLOCK: tl.constexpr):
        values = tl.load(x + tl.arange(0, BLOCK))
        tl.store(x + tl.arange(0, BLOCK), values if values > 0 else values * 0)
"""
RIGHT = WRONG.replace("values if values > 0 else values * 0", "tl.where(values > 0, values, 0.0)")


@rule("KO108", "block-condition", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """The condition of an `if` or a `while` is a block.

    A program takes one branch for all its elements. Choose between elements with `tl.where` or a mask.
    """
    for kernel, test in program.each("if"):
        lengths = [each for each in test.args[0].shape or () if each]
        if lengths and any(setting.number(each) != 1 for setting in kernel.settings(*lengths) for each in lengths):
            yield Problem(test.node, "this condition is a block, not a scalar; use tl.where or a mask")
