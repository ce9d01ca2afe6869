"""A false rejection is a fault too. Each kind of kernel has an edit that is right, beside one that is not."""

import pytest

from support import IMPORTS, changed

TEMPLATE = (
    IMPORTS
    + """\
@triton.jit
def row_kernel(x_ptr, extra_ptr, out_ptr, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    mask = cols < n
    {body}


def run(x, extra):
    x, n = x.contiguous(), {width}
    out = {out}
    row_kernel[(x.shape[0],)](x, extra.contiguous(), out, n, BLOCK=triton.next_power_of_2(n))
    return {result}


def get_inputs():
    return [{inputs}]
"""
)
LOAD = "x = tl.load(x_ptr + row * n + cols, mask=mask, other=0.0)"


def kernel(*body, inputs="torch.randn(3, 40), torch.randn(40)", **parts):
    parts = {"width": "x.shape[1]", "out": "torch.empty_like(x)", "result": "out"} | parts
    return TEMPLATE.format(body="\n    ".join(body), inputs=inputs, **parts)


def store(value):
    return f"tl.store(out_ptr + row * n + cols, {value}, mask=mask)"


# The baseline, a part of it, that part written otherwise, and that part wrong.
KINDS = {
    "bool in a dict": (
        kernel(LOAD, store("x > 2"), out="torch.empty_like(x, dtype=torch.bool)", result="{'big': out, 'n': n}"),
        "x > 2",
        "2 < x",
        "x > 2.5",
    ),
    "fp8": (
        kernel(
            LOAD,
            store("x.to(tl.float32) * 1.5"),
            inputs="torch.randn(3, 40).to(torch.float8_e4m3fn), torch.randn(40)",
        ),
        "x.to(tl.float32) * 1.5",
        "x.to(tl.float32) * 3.0 * 0.5",
        "x.to(tl.float32) * 2.0",
    ),
    "seeded dropout": (
        kernel(LOAD, store("tl.where(tl.rand(7, row * n + cols) > 0.5, x / 0.5, 0.0)")),
        "> 0.5, x / 0.5, 0.0",
        "<= 0.5, 0.0, x * 2",
        "> 0.4, x / 0.5, 0.0",
    ),
    "indices": (
        kernel(
            "picked = tl.load(extra_ptr + cols, mask=mask, other=0)",
            store("tl.load(x_ptr + row * n + picked, mask=mask)"),
            inputs="torch.randn(3, 40), torch.randint(0, 40, (40,))",
        ),
        "row * n + picked",
        "picked + n * row",
        "row * n + picked % 32",
    ),
    "a width that is twice another": (
        kernel(
            "gate = tl.load(x_ptr + 2 * row * n + cols, mask=mask)",
            "up = tl.load(x_ptr + 2 * row * n + n + cols, mask=mask)",
            store("gate * up * tl.load(extra_ptr + cols, mask=mask)"),
            inputs="torch.randn(3, 128).half(), torch.randn(64).half()",
            width="extra.shape[0]",
            out="x.new_empty(x.shape[0], n)",
        ),
        "n + n + cols",
        "n + cols + n",
        "n + BLOCK + cols",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kind(project, kind):
    baseline, part, right, wrong = KINDS[kind]
    with project.bench(baseline) as bench:
        bench.accepts(changed(baseline, part, right))
        bench.rejects(changed(baseline, part, wrong), "correctness", "")


def test_a_launcher_may_ask_about_the_gpu_and_cut_its_outputs_from_one_buffer(project):
    baseline = kernel(LOAD, store("x + 1"), result="out, torch.zeros_like(x)")
    launcher = """assert x.device.type == "cuda" and torch.cuda.get_device_properties(x.device).multi_processor_count
    torch.cuda.current_stream().synchronize()
    out, zeros = torch.zeros(2, *x.shape, device=x.device)"""
    candidate = changed(changed(baseline, "out = torch.empty_like(x)", launcher), "torch.zeros_like(x)", "zeros")
    with project.bench(baseline) as bench:
        bench.accepts(candidate)


def test_a_shape_that_only_the_interpreter_takes_does_not_count(project):
    baseline = kernel(
        "tile = tl.load(x_ptr + row * n + cols[None, :] + tl.zeros([16, 1], tl.int32), mask=mask[None, :], other=0.0)",
        "square = tl.dot(tile, tl.trans(tile), input_precision='ieee')",
        store("tl.max(square) + tl.zeros([BLOCK], tl.float32)"),
    )
    with project.bench(baseline) as bench:
        coverage = bench.accepts(changed(baseline, "    out = torch", "    assert n > 1\n    out = torch"))
    assert "it does not compile for a GPU" in coverage.baseline_faults[0]
