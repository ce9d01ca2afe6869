from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.rule import Problem, rule

BROADCASTING = ("+", "-", "*", "/", "&", "|", "tl.where", "tl.maximum", "tl.minimum")
WRONG = """
    @triton.jit
    def clear(out):
        rows, cols = tl.arange(0, 16), tl.arange(0, 64)
        tl.store(out + rows * 64 + cols, 0.0)
"""
RIGHT = WRONG.replace("rows * 64 + cols", "rows[:, None] * 64 + cols[None, :]")


@rule("KO111", "shape-mismatch", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """Two blocks meet along an axis where their lengths differ, or one has too few axes.

    That is in arithmetic, between a pointer and its mask or value, or on the inner axes of `tl.dot`. Most often a
    `[:, None]` is missing. Lengths are followed from the launches and autotune configs in the file, and only the first
    such place in a kernel is reported.
    """
    for kernel in program.kernels:
        clashes = [problem for each in _meetings(kernel) if (problem := _clash(kernel, *each))]
        clashes += _ranks(kernel)
        yield from sorted(clashes, key=lambda each: (each.node.end_lineno, each.node.end_col_offset))[:1]


def _ranks(kernel: Kernel) -> Iterator[Problem]:
    is_launched = kernel.launches or kernel.tuning.autotune  # a helper may be handed a block of pointers
    for access in (each for each in kernel.accesses if each.pointer.shape == () and is_launched):
        stored = access.call.argument(1, "value") if access.call.op != "tl.load" else None
        for what, block in (("mask", access.mask), ("value", stored)):
            if block and block.is_block:
                yield Problem(
                    access.call.node, f"the {what} is a block, but the pointer is a scalar; add offsets to it"
                )
    for dot in kernel.all("tl.dot"):
        if any(each.shape is not None and len(each.shape) < 2 for each in dot.args[:2]):
            yield Problem(dot.node, "tl.dot needs blocks of two or three axes; for vectors use tl.sum(a * b)")


def _meetings(kernel: Kernel) -> Iterator[tuple[Value, Value, Value]]:
    """Each operation with two lengths that must be equal, where they are not written alike."""
    pairs = [(each, each.args[-2], each.args[-1]) for each in kernel.all(*BROADCASTING) if each.shape and each.args[1:]]
    for access in kernel.accesses:
        stored = access.call.argument(1, "value") if access.call.op == "tl.store" else None
        pairs += [(access.call, access.pointer, each) for each in (access.mask, stored) if each]
    for operation, a, b in pairs:
        if a.shape and b.shape and a.shape != b.shape:
            for x, y in zip(reversed(a.shape), reversed(b.shape), strict=False):
                if x and y and x.key != y.key:
                    yield operation, x, y
    for dot in kernel.all("tl.dot"):
        left, right = (each.shape or () for each in dot.args[:2]) if dot.args[1:] else ((), ())
        if len(left) == len(right) == 2 and left[1] and right[0] and left[1].key != right[0].key:
            yield dot, left[1], right[0]


def _clash(kernel: Kernel, operation: Value, x: Value, y: Value) -> Problem | None:
    flags = [each for each, _ in operation.place.conditions if each.static is not False]
    for setting in kernel.settings(x, y, *flags):
        a, b = setting.number(x), setting.number(y)
        if a and b and a != b and 1 not in (a, b) and setting.reaches(operation.place):
            return Problem(operation.node, f"these blocks have lengths {a} and {b} along the same axis")
    return None
