"""Variants of a file that only workers run: one in float64, and one that counts its arithmetic."""

import ast

from kernelopt.source.kernels import language_calls
from kernelopt.source.module import Module, walk

NARROW_FLOATS = {f"triton.language.{name}" for name in ("float16", "bfloat16", "float32")}

# The worker sets KERNELOPT_COUNTER to the address of an int64 before the first launch.
COUNTING_DOT = """

import triton as _kernelopt_triton
import triton.language as _kernelopt_tl

KERNELOPT_COUNTER = None


@_kernelopt_triton.jit
def _kernelopt_count(a, b):
    counter = _kernelopt_tl.full([], KERNELOPT_COUNTER, _kernelopt_tl.int64)
    operations = 2 * a.numel * b.shape[len(b.shape) - 1]
    _kernelopt_tl.atomic_add(counter.to(_kernelopt_tl.pointer_type(_kernelopt_tl.int64)), operations, sem="relaxed")
    return a
"""


def promoted(module: Module) -> str:
    """The file with its kernels' float types made float64. The worker widens torch's types as the launcher runs."""
    language = module.spelling("triton.language")
    if language is None:
        return module.text
    narrow = [node for node in walk(module.tree, ast.expr) if module.origin(node) in NARROW_FLOATS]
    splices = [module.replace(node, f"{language}.float64") for node in narrow]
    for dot in language_calls(module, module.tree, "dot"):
        if len(dot.args) <= 3 and not any(keyword.arg == "out_dtype" for keyword in dot.keywords):
            splices.append(module.append_arguments(dot, [f"out_dtype={language}.float64"]))
    return module.edited(splices).text


def counting(module: Module) -> str | None:
    """The file with every tl.dot adding its operations to a counter; None if it has none."""
    dots = [dot for dot in language_calls(module, module.tree, "dot") if len(dot.args) >= 2]
    outer = [dot for dot in dots if not any(dot in ast.walk(other.args[0]) for other in dots)]
    if not outer:
        return None
    splices = [
        module.replace(dot.args[0], f"_kernelopt_count({module.operand(dot.args[0])}, {module.operand(dot.args[1])})")
        for dot in outer
    ]
    return module.edited(splices).text + COUNTING_DOT
