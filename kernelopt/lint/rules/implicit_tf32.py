import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

CHOICES = {"input_precision", "allow_tf32"}
WRONG = """
    @triton.jit
    def square(x):
        tile = x + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        a = tl.load(tile).to(tl.float32)
        tl.store(tile, tl.dot(a, a))
"""
RIGHT = WRONG.replace("(a, a)", '(a, a, input_precision="ieee")')


@rule("KO207", "implicit-tf32", "hint", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """`tl.dot` on float32 operands does not say which precision it wants.

    On NVIDIA GPUs it then rounds them to TF32, with 10 bits of mantissa, which `torch.matmul` by default does not.
    Pass `input_precision="ieee"`, or `"tf32"` if that is what you mean. The editor offers the first, which is slower.
    """
    for _, dot in program.each("tl.dot"):
        is_chosen = len(dot.args) > 3 or dot.is_open or CHOICES & set(dot.keywords or ())
        if not is_chosen and isinstance(dot.node, ast.Call) and any(each.dtype == "float32" for each in dot.args[:2]):
            if "TRITON_F32_DEFAULT" in program.module.text:
                return
            splice = program.module.append_arguments(dot.node, ['input_precision="ieee"'])
            message = "tl.dot rounds float32 operands to TF32 on NVIDIA GPUs; say which input_precision you mean"
            yield Problem(dot.node, message, fix=Fix("Multiply in full float32", (splice,), safe=False))
