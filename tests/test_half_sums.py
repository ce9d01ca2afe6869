"""Which loops keep a sum in half precision, from the compiler's own IR."""

import subprocess
import sys

import pytest

from support import IMPORTS, ROOT

LOOPS = """\
@triton.jit
def kernel(x_ptr, out_ptr, n):
    lanes = tl.arange(0, 64)
    wide, half = tl.zeros([64], tl.float32), tl.zeros([64], tl.bfloat16)
    top = tl.zeros([64], tl.float32)
    for _ in range(2):
        for step in range(n):
            x = tl.load(x_ptr + step * 64 + lanes)
            top = tl.maximum(top, x)
            {turn}
    tl.store(out_ptr + lanes, wide + half)


from kernelopt.worker.adapters.ir import half_accumulators

source = triton.compiler.ASTSource(kernel, dict(x_ptr="*bf16", out_ptr="*fp32", n="i32"))
compiled = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
print(*half_accumulators(compiled.asm["ttir"]))
"""


@pytest.mark.parametrize(
    ("turn", "found"),
    [
        ("wide += half; half += x", "bf16"),
        ("wide += x; half = (half.to(tl.float32) + wide).to(tl.bfloat16)", "bf16"),
        ("wide += half * x; half = tl.exp(x - top).to(tl.bfloat16)", ""),  # handed on, as in a pipeline
    ],
)
def test_only_a_half_that_adds_to_itself_is_a_sum(project, monkeypatch, turn, found):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = project.write("loops.py", IMPORTS + LOOPS.format(turn=turn))
    assert subprocess.check_output([sys.executable, script], text=True).strip() == found
