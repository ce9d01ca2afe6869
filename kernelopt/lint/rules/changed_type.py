from collections.abc import Iterator

from kernelopt.lint.analysis.device import is_run_time, is_run_time_loop
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.types import describe, surely_differ
from kernelopt.lint.analysis.values import Place, Value, alternatives
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @triton.jit
    def total(x, out, n, BLOCK: tl.constexpr):
        acc = 0.0
        for start in range(0, n, BLOCK):
            offs = start + tl.arange(0, BLOCK)
            acc += tl.load(x + offs, mask=offs < n, other=0.0)
        tl.store(out, tl.sum(acc))
"""
RIGHT = WRONG.replace("acc = 0.0", "acc = tl.zeros([BLOCK], tl.float32)")


@rule("KO106", "changed-type", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A variable changes its shape or dtype in a loop, or in one side of a run-time `if`.

    Give it its final type from the start. `0` is an int32 scalar, and `0.0` a float32 one. A loop over
    `tl.static_range` is unrolled, so there the type may change.
    Where only a float `other` shows that floats are added to an integer, the finding is a warning.
    """
    for kernel, after in program.each("after"):
        initial, final, head = after.args
        if not is_run_time_loop(head.place.loops[-1]):
            continue
        if initial.op == "param" and initial.static and final.key != head.key and after.detail == initial.detail:
            yield Problem(after.node, f"the constexpr {after.detail} cannot be assigned in a loop")
        for changed in _outcomes(final) if initial.static is False else ():
            if _clash(initial, changed, after.place):
                message = f"{after.detail} enters the loop as {describe(initial)} and becomes {describe(changed)}"
                yield Problem(after.node, f"{message}; it must keep its type", ((initial.node, "it starts here"),))
        if initial.static is False and not after.place.branches and _is_widened(kernel, initial, final):
            message = (
                f"{after.detail} enters the loop with an axis of length 1, which is broadcast; it must keep its shape"
            )
            yield Problem(after.node, message, ((initial.node, "it starts here"),))
        if initial.op == "tensor" and initial.dtype == "int32" and final.dtype is None and _adds_floats(final):
            message = f"{after.detail} starts as an int32, and cannot take a sum of floats; start it at 0.0"
            yield Problem(after.node, message, ((initial.node, "it starts here"),), severity="warning")
    for _, joined in program.each("either"):
        condition, yes, no = joined.args
        if is_run_time(condition) and None not in (yes.static, no.static) and _clash(yes, no, joined.place):
            message = f"{joined.detail or 'this'} is {describe(yes)} or {describe(no)} by a run-time condition"
            yield Problem(joined.node, f"{message}; it must have one type", ((condition.node, "the condition"),))


def _clash(a: Value, b: Value, place: Place) -> bool:
    """Two values that each have a compile-time flag of their own may never be compiled together."""
    flagged = [
        any(each not in place.branches and not is_run_time(each[0]) for each in value.place.branches)
        for value in (a, b)
    ]
    return surely_differ(a, b) and not all(flagged)


def _is_widened(kernel: Kernel, initial: Value, final: Value) -> bool:
    if not (initial.shape and final.shape and len(initial.shape) == len(final.shape)):
        return False
    grown = [new for old, new in zip(initial.shape, final.shape, strict=True) if new and not old]
    return any(setting.number(each) != 1 for each in grown for setting in kernel.settings(each))


def _adds_floats(value: Value, fuel: int = 4) -> bool:
    """The dtype is unknown, but a load's `other` is written as a float."""
    if value.op == "tl.load":
        return bool((other := value.argument(2, "other")) and isinstance(other.detail, float))
    return (
        value.op in ("+", "-", "*", "tl.sum") and fuel > 0 and any(_adds_floats(each, fuel - 1) for each in value.args)
    )


def _outcomes(final: Value) -> list[Value]:
    """Under a compile-time flag, each side by itself. A run-time `if` is reported as such."""
    return alternatives(final, 1) if final.op == "either" and not is_run_time(final.args[0]) else [final]
