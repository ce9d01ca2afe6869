import math
from collections.abc import Iterator

from kernelopt.lint.analysis.names import BUILTINS
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.rule import Problem, rule

KNOWN_TO_TRITON = ("len", "list", "range", "float", "int", "isinstance", "getattr", "hasattr", "print", "min", "max")
INSTEAD = {
    "builtins.abs": "tl.abs",
    "builtins.sum": "tl.sum",
    "builtins.float": "`.to(tl.float32)`",
    "builtins.int": "`.to(tl.int32)`",
    "triton.cdiv": "tl.cdiv",
}
COMPILE_TIME_ONLY = (
    "math.",
    "torch.",
    "numpy.",
    "builtins.float",
    "builtins.int",
    "triton.cdiv",
    "triton.next_power_of_2",
)
WRONG = """
    def square(x):
        return x * x

    @triton.jit
    def square_first(x):
        tl.store(x, square(tl.load(x)))
"""
RIGHT = "\n    @triton.jit" + WRONG


@rule("KO104", "host-function", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A kernel calls a function that exists only on the host.

    That is a function without `@triton.jit`, a Python builtin that Triton lacks (`abs`, `sum`, `enumerate`), or one of
    `math`, `torch`, `numpy`, `float` and `triton.cdiv` given a run-time value.
    """
    for kernel in program.kernels:
        for read in kernel.all("read"):
            origin = read.args[0].detail if read.args[0].op == "global" else ""
            if callable(getattr(math, origin.removeprefix("math."), None)):
                yield Problem(read.node, f"a kernel cannot use {origin} under a bare name; use triton.language")
            elif read.args[0].op == "function" and read.args[0].detail.node.name == read.detail:
                note = ((read.args[0].node, "it is defined here"),)
                yield Problem(read.node, f"{read.detail} needs @triton.jit to be used in a kernel", note)
        for op, calls in kernel.made.items():
            module, _, name = op.rpartition(".")
            advice = f"; use {INSTEAD[op]}" if op in INSTEAD else ""
            if module == "builtins" and name in BUILTINS and name not in KNOWN_TO_TRITON:
                yield from (Problem(each.node, f"Triton has no builtin {name}(){advice}") for each in calls)
            elif op.startswith(COMPILE_TIME_ONLY) and module in ("math", "torch", "numpy", "builtins", "triton"):
                shown = op.removeprefix("builtins.")
                for call in filter(_has_run_time_argument, calls):
                    yield Problem(
                        call.node,
                        f"{shown}() cannot take a run-time value in a kernel{advice or '; use triton.language'}",
                    )


def _has_run_time_argument(call: Value) -> bool:
    return any(each.static is False for each in call.args)
