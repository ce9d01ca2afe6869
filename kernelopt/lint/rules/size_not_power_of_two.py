from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.sizes import sizes_in
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.rule import Problem, rule

MAX_ELEMENTS = 2**20
WRONG = """
    @triton.jit
    def fill(out):
        dims = tl.arange(0, 96)
        tl.store(out + dims, 1.0)
"""
RIGHT = WRONG.replace("96)", "128)").replace("1.0)", "1.0, mask=dims < 96)")


@rule("KO102", "size-not-power-of-two", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A block's length is not a power of two, or is over 1,048,576.

    Sizes are followed from the launches and autotune configs in the file. Round the length up with
    `triton.next_power_of_2`, and mask the rest.
    """
    for kernel in program.kernels:
        ranges = [(call, call.args[0], call.args[1]) for call in kernel.all("tl.arange") if len(call.args) == 2]
        axes = [(call, None, size) for call, size, is_axis in sizes_in(kernel) if is_axis]
        told: set[object] = set()
        for call, start, end in (*ranges, *axes):
            if (end.key, call.place) not in told and end.key not in told and end.static is not False:
                told.add((end.key, call.place))
                if problem := _problem(program, kernel, call, start, end):
                    told.add(end.key)
                    yield problem


def _problem(program: Program, kernel: Kernel, call: Value, start: Value | None, end: Value) -> Problem | None:
    conditions = [each for each, _ in call.place.conditions if each.static is not False]
    for setting in kernel.settings(end, *([start] if start else []), *conditions):
        low, high = setting.number(start) if start else 0, setting.number(end)
        if not (isinstance(low, int) and isinstance(high, int)) or (length := high - low) < 1:
            continue
        if length.bit_count() == 1 and length <= MAX_ELEMENTS:
            continue
        if end.op != "const" and not setting.reaches(call.place):
            continue
        wanted = (
            f"at most {MAX_ELEMENTS:,}"
            if length > MAX_ELEMENTS
            else f"a power of two, such as {1 << length.bit_length()}"
        )
        subject = (
            "its length"
            if end.op == "const" or low
            else "the size " + (end.detail if end.op == "param" else program.quote(end))
        )
        related = tuple(
            (setting.given[name].node, f"{name} is {value} here") for name, value in setting.numbers.items()
        )
        return Problem(call.node, f"{call.op}: {subject} is {length}, and must be {wanted}", related)
    return None
