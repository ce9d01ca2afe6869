from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.sizes import sizes_in
from kernelopt.lint.analysis.values import Value, number
from kernelopt.lint.rule import Problem, rule

REQUIRED = {
    "tl.arange": ("start", "end"),
    "tl.program_id": ("axis",),
    "tl.num_programs": ("axis",),
    "tl.zeros": ("shape", "dtype"),
    "tl.full": ("shape", "value", "dtype"),
    "tl.where": ("condition", "x", "y"),
    "tl.store": ("pointer", "value"),
}
DTYPE_POSITIONS = {"tl.zeros": 1, "tl.full": 2, "tl.cast": 1}
WRONG = """
    @triton.jit
    def clear(out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(BLOCK), 0.0)
"""
RIGHT = WRONG.replace("arange(", "arange(0, ")


@rule("KO110", "wrong-argument", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A function of `triton.language` lacks an argument, or gets one that it refuses.

    Most come from torch's habits: `tl.arange` with one bound, `tl.zeros` with no dtype, or one of torch's dtypes. The
    others are `other` with no `mask`, a fourth axis of the grid, and a size that `/` has made a float.
    """
    for kernel in program.kernels:
        for call in kernel.all(*REQUIRED):
            missing = [name for name in REQUIRED[call.op][len(call.args) :] if name not in (call.keywords or ())]
            if missing and not call.is_open and not _has_other_keywords(call):
                yield Problem(call.node, f"{call.op} takes {', '.join(REQUIRED[call.op])}, and lacks {missing[-1]}")
        for call in kernel.all(*DTYPE_POSITIONS):
            dtype = call.argument(DTYPE_POSITIONS[call.op], "dtype")
            if dtype and dtype.op == "global" and dtype.detail.startswith(("torch.", "numpy.")):
                yield Problem(dtype.node, f"a kernel takes the dtypes of triton.language, not {dtype.detail}")
        for call in kernel.all("tl.load"):
            has_mask = len(call.args) > 1 or "mask" in (call.keywords or ())
            if not has_mask and call.argument(2, "other") and not call.is_open:
                yield Problem(call.node, "tl.load takes `other` only with a `mask`")
        for call in kernel.all("tl.program_id", "tl.num_programs"):
            if call.args and number(call.args[0]) not in (None, 0, 1, 2):
                yield Problem(call.node, "a grid has only the axes 0, 1 and 2")
        for call, size, _ in sizes_in(kernel) if kernel.made.get("/") else ():
            if size.op == "/" and size.static:
                yield Problem(size.node, f"`/` gives a float, and {call.op} needs an integer; use //")


def _has_other_keywords(call: Value) -> bool:
    """Then the argument is there under a wrong name, which is another rule's finding."""
    return any(name not in (*REQUIRED[call.op], "mask") for name in call.keywords or ())
