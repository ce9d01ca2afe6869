from collections.abc import Iterator

from kernelopt.lint.analysis.device import is_run_time, is_run_time_loop
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.types import describe, surely_differ
from kernelopt.lint.analysis.values import Value, alternatives, sources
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
    """
    for _, after in program.each("after"):
        initial, final, head = after.args
        if not is_run_time_loop(head.place.loops[-1]):
            continue
        note = ((initial.node, f"it is {_a(initial)} from here"),)
        if initial.op == "param" and initial.static and final.key != head.key and after.detail == initial.detail:
            yield Problem(
                after.node, f"the constexpr {after.detail} cannot be assigned in a loop; use another variable"
            )
        elif initial.static is False and (
            changed := next((each for each in _outcomes(final) if surely_differ(initial, each)), None)
        ):
            message = (
                f"{after.detail} enters the loop as {_a(initial)} and becomes {_a(changed)}; it must keep its type"
            )
            yield Problem(after.node, message, note)
    for _, joined in program.each("either"):
        condition, yes, no = joined.args
        if is_run_time(condition) and None not in (yes.static, no.static) and surely_differ(yes, no):
            message = (
                f"{joined.detail or 'this'} is {_a(yes)} or {_a(no)}, by a run-time condition; it must have one type"
            )
            yield Problem(joined.node, message, ((condition.node, "the condition"),))


def _outcomes(final: Value) -> list[Value]:
    """Under compile-time flags, each side by itself. A run-time `if` is reported as such."""
    has_run_time_branch = (
        any(each.op == "either" and is_run_time(each.args[0]) for each in sources(final))
        if final.op == "either"
        else False
    )
    return [final] if has_run_time_branch else alternatives(final)


def _a(value: Value) -> str:
    text = describe(value)
    return f"an {text}" if text[0] == "i" else f"a {text}"
