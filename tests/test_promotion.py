"""The baseline's text for the float64 run."""

import pytest
import triton.language as tl

from kernelopt.jobs.kinds import Inspect
from kernelopt.jobs.records import Edit
from kernelopt.source.instrument import promoted
from kernelopt.source.module import Module
from support import SCALE, changed

TYPES = "from triton.language import float32\n\nACC = float32\n"
HELPER = """\
import triton
from .types import ACC


@triton.jit
def times(x, factor):
    return x.to(ACC) * factor
"""


@pytest.mark.parametrize(
    "text",
    [
        "import triton.language as tl\nACC = tl.float32",
        "import triton\nACC = triton.language.core.bfloat16",
        "from triton.language import (\n    float16,\n    float32 as ACC,\n)",
        "from triton.language import *\nACC = float32",
        "from triton.language import core\nACC = core.float16",
    ],
)
def test_aliases_of_narrow_types(text):
    names = {}
    exec(promoted(Module(text)), names)
    assert names["ACC"] is tl.float64


@pytest.mark.parametrize("imports", ["import triton.language as tl", "from triton.language import dot"])
def test_a_dot_accumulates_in_float64(imports):
    text = promoted(Module(f"{imports}\nresult = {'tl.' * ('tl' in imports)}dot(1, 2)\n"))
    names = {}
    exec(text.replace("tl.dot(1, 2,", "dict(").replace("dot(1, 2,", "dict("), names)
    assert names["result"] == {"out_dtype": tl.float64}


def test_the_helpers_that_a_kernel_imports_are_promoted_and_no_others(project):
    project.write("lib/__init__.py", "from . import helper, unrelated\n")
    for name, text in {"types": TYPES, "helper": HELPER, "unrelated": TYPES}.items():
        project.write(f"lib/{name}.py", text)
    baseline = "from lib.helper import times\n" + changed(SCALE, "x * factor", "times(x, factor)")
    with project.bench(baseline) as bench:
        assert list(bench.target.subject.promoted) == ["project/lib/types.py"]
        gate = bench.judge(changed(baseline, "offsets, times(x, factor)", "offsets, times(x, factor) * 1.001")).obstacle
        assert gate.status == "failed" and "float64" in gate.detail


def test_numbers_that_a_loop_carries_still_compile(project):
    """Only the compiler minds, so without this a GPU would have no float64 run where the interpreter has one."""
    loop = """total, peak = 0.0, -float("inf")
    for _ in range(n // 1024):
        total += tl.sum(x.to(tl.float32))
        peak = tl.maximum(peak, tl.max(x.to(tl.float32)))
    tl.store(out_ptr + offsets, x * total - peak"""
    with project.bench(changed(SCALE, "tl.store(out_ptr + offsets, x * factor", loop)) as bench:
        subject = bench.target.subject
        assert bench.worker.run(Inspect(subject, Edit(subject.promoted))).error is None


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("", "tl.sqrt_rn(x)"),
        ("", "x.sqrt_rn()"),
        ("", "tl.math.div_rn(x, x + 1)"),
        ("from triton.language import div_rn", "div_rn(x, x + 1)"),
        ("from triton.language.extra import libdevice", "libdevice.fast_dividef(libdevice.fast_expf(x), x)"),
        ("from triton.language.extra.libdevice import fast_logf", "fast_logf(x)"),
    ],
)
def test_functions_of_float32_alone_have_a_wide_twin(project, imports, value):
    text = f"{imports}\n" + changed(SCALE, "x * factor", value)
    widened = changed(text, "    tl.store(", "    x = x.to(tl.float32)\n    tl.store(")
    with project.bench(widened) as bench:
        subject = bench.target.subject
        assert bench.worker.run(Inspect(subject, Edit(subject.promoted))).error is None
