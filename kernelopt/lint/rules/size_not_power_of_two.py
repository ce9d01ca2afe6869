from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel, Setting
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
        settled: set[tuple[int | None, int]] = set()  # right under every setting, or reported
        for call, start, end in (*ranges, *axes):
            size = (start.key if start and start.detail != 0 else None, end.key)
            if size in settled or end.static is False:
                continue
            is_wrong = any(_wrong_length(each, start, end) for each in _settings(kernel, end, start))
            problem = _problem(program, kernel, call, start, end) if is_wrong else None
            if problem or not is_wrong:
                settled.add(size)
            yield from filter(None, [problem])


def _settings(kernel: Kernel, *given: Value | None) -> list[Setting]:
    values = [each for each in given if each]
    sure = [
        each for each in kernel.examples if all(test.op == "in" and truth for test, truth in each.call.place.conditions)
    ]
    return [setting for launch in (None, *sure) for setting in kernel.settings(*values, launch=launch)]


def _wrong_length(setting: Setting, start: Value | None, end: Value) -> int | None:
    low, high = setting.number(start) if start else 0, setting.number(end)
    length = high - low if isinstance(low, int) and isinstance(high, int) else 0
    return length if length > MAX_ELEMENTS or (length > 0 and length.bit_count() != 1) else None


def _problem(program: Program, kernel: Kernel, call: Value, start: Value | None, end: Value) -> Problem | None:
    """If a setting that gives a wrong length also compiles this call."""
    flags = [each for each, _ in call.place.conditions if each.static is not False]
    for setting in _settings(kernel, end, start, *flags):
        if (length := _wrong_length(setting, start, end)) and (end.op == "const" or setting.reaches(call.place)):
            wanted = (
                f"at most {MAX_ELEMENTS:,}"
                if length > MAX_ELEMENTS
                else f"a power of two, such as {1 << length.bit_length()}"
            )
            name = end.detail if end.op == "param" else program.quote(end)
            subject = "its length" if end.op == "const" or (start and start.detail != 0) else f"the size {name}"
            related = tuple(
                (setting.given[each].node, f"{each} is {value} here") for each, value in setting.numbers.items()
            )
            return Problem(call.node, f"{call.op}: {subject} is {length}, and must be {wanted}", related)
    return None
