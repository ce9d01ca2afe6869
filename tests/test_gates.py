"""Candidates of each kind of fault, one after another on one worker, which must stay healthy throughout."""

import pytest

from kernelopt.gates.cautions import cautions
from kernelopt.jobs.records import Binary, Inspection, Launch
from support import IMPORTS, LAUNCH, SCALE, changed, doing


def test_static_faults(project):
    with project.bench(SCALE) as bench:
        bench.rejects(SCALE + "def (", "static", "syntax error")
        bench.rejects(changed(SCALE, "def scale(x, factor)", "def scale(x, by)"), "static", "became scale(x, by)")
        assert bench.rejects(changed(SCALE, "x * factor", "x * nonesuch"), "static", "nonesuch").line == 11
        bench.rejects(changed(SCALE, "x * factor", "tl.sum(x, 3)"), "static", "line 11 of the candidate: ValueError")
        bench.rejects(doing("return x * factor"), "static", "launches no Triton kernel")
        bench.rejects(changed(SCALE, "return out", "return x * factor"), "static", "hands work to torch")
        verdict = bench.judge(changed(SCALE, "def scale(x, factor)", "def scale(x, factor, block=128)"))
        assert verdict.correct and not verdict.faster and verdict.speed is None


def test_cautions_about_callers_that_the_workload_lacks(project):
    atomic = changed(changed(SCALE, "tl.store(", "tl.atomic_add("), "empty_like", "zeros_like")
    with project.bench(SCALE) as bench:
        assert "CAUTION" not in bench.judge(doing("pass")).gates[0].detail
        for text, caution in [(atomic, "it adds atomics"), (doing("x.data_ptr()"), "it reads data_ptr()")]:
            verdict = bench.judge(text)
            assert verdict.correct and [
                each[: len(caution)] for each in verdict.gates[0].detail.split("CAUTION: ")[1:]
            ] == [caution]


@pytest.mark.parametrize(
    ("before", "after", "tuned", "count"),
    [([1], [99], False, 0), ([1], [1, 100], False, 1), ([1], [1, 100], True, 0), ([100], [200], False, 0)],
)
def test_a_caution_about_the_shared_memory_of_smaller_cards(before, after, tuned, count):
    def side(sizes):
        binaries = (Binary("", 32, 0, kb * 1024, 232448, 128, 4, 3) for kb in sizes)
        config = {"BLOCK": 1} if tuned else None
        return Inspection(tuple(Launch("k", "k.py", "f", 1, (1,), {}, None, 4, config, each) for each in binaries))

    assert len(list(cautions(side(before), side(after), [], []))) == count


def test_library_calls_stay(project):
    baseline = changed(SCALE, LAUNCH, f"    x = x @ torch.eye(x.shape[-1])\n{LAUNCH}").replace(
        "randn(4096)", "randn(8, 32)"
    )
    with project.bench(baseline) as bench:
        bench.rejects(changed(baseline, "x @ torch.eye(x.shape[-1])", "x"), "static", "drops a library call")
        assert bench.judge(
            changed(baseline, "x @ torch.eye(x.shape[-1])", "torch.mm(x, torch.eye(x.shape[-1]))")
        ).correct


def test_wrong_results(project):
    with project.bench(SCALE) as bench:
        bench.rejects(changed(SCALE, "x * factor", "x * factor * 1.001"), "correctness", "the baseline in float64 has")
        bench.rejects(changed(SCALE, "triton.cdiv(n, 128)", "n // 128"), "correctness", "float32[3839]")
        bench.rejects(changed(SCALE, "return out", "return out.half()"), "correctness", "output is float16[4096]")
        bench.rejects(changed(SCALE, "return out", "return out, n"), "correctness", "it gives output[0], output[1]")
        bench.rejects(
            changed(SCALE, "    return out", "    x.zero_()\n    return out"),
            "correctness",
            "writes to inputs[0]",
        )
        bench.rejects(changed(SCALE, "triton.cdiv(n, 128)", "32"), "correctness", "float32[8208]")


def test_a_seed_in_get_inputs_does_not_make_three_seeds_one(project):
    seeded = changed(SCALE, "    return [", "    torch.manual_seed(0)\n    return [")
    with project.bench(seeded) as bench:
        assert bench.judge(seeded).gates[1].detail.startswith("3 seeds")
    fixed = changed(SCALE, "torch.randn(4096)", "torch.ones(4096)")
    with project.bench(fixed) as bench:
        assert bench.judge(fixed).gates[1].detail.startswith("1 set of values")


def test_a_shape_counts_only_where_the_baseline_is_sound(project):
    unmasked = SCALE.replace(", mask=mask", "")
    with project.bench(unmasked) as bench:
        verdict = bench.judge(SCALE)
        assert verdict.correct
        coverage = verdict.gates[1].coverage
        assert "4096 ragged but for 4096→3712 (the baseline is not sound there)" in coverage.not_covered
        assert "kernel.py:10: a load out of bounds" in coverage.baseline_faults[0]


def test_the_backward_pass_is_compared(project):
    function = """
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return scale(x, 2.0)

    @staticmethod
    def backward(ctx, grad):
        return scale(grad.contiguous(), 2.00)


run = Scale.apply


def get_inputs():
    return [torch.randn(256, requires_grad=True)]
"""
    baseline = SCALE[: SCALE.index("def get_inputs")] + function
    with project.bench(baseline) as bench:
        assert "and backward" in bench.judge(baseline).gates[2].detail
        bench.rejects(changed(baseline, "2.00", "2.01"), "correctness", "gradients[0]")
        bench.rejects(changed(baseline, "grad.contiguous()", "grad"), "correctness", "gradient that is not contiguous")


def test_a_reference_that_computes_something_else_does_not_excuse_a_candidate(project):
    baseline = SCALE + "\n\ndef reference(x, factor):\n    return x * factor * 3\n"
    with project.bench(baseline) as bench:
        bench.rejects(
            changed(baseline, "offsets, x * factor", "offsets, x * factor * 1.01"),
            "correctness",
            "baseline in float64",
        )


@pytest.mark.gpu
def test_faults_that_only_a_gpu_shows(project):
    baseline = changed(SCALE, "randn(4096)", "randn(1 << 24)")
    with project.bench(baseline, timeout=20) as bench:
        bench.rejects(
            changed(baseline, "x_ptr + offsets", "x_ptr + offsets + (1 << 42)"), "correctness", "out of bounds"
        )
        bench.rejects(changed(baseline, "factor, mask=mask", "factor"), "correctness", "a store out of bounds")
        itself = bench.judge(IMPORTS + baseline)
        assert itself.correct and itself.gates[3].status == "failed" and itself.speed is not None


@pytest.mark.gpu
def test_streams_and_a_candidate_that_gives_up_when_timed(project):
    launch = "    scale_kernel["

    def aside(before, after):
        start = f"    side = torch.cuda.Stream()\n    {before}\n    with torch.cuda.stream(side):\n    {launch}"
        return changed(changed(SCALE, launch, start), "    return out", f"    {after}\n    return out")

    fork, join = "side.wait_stream(torch.cuda.current_stream())", "torch.cuda.current_stream().wait_stream(side)"
    with project.bench(SCALE) as bench:
        bench.rejects(aside(fork, "pass"), "static", "the caller's stream does not wait for")
        bench.rejects(aside("pass", join), "static", "its inputs may not be ready")
        bench.accepts(aside(fork, join))
        tiring = doing("CALLS.append(n)\n    if len(CALLS) > 200:\n        return out") + "\nCALLS = []\n"
        assert not bench.judge(tiring).correct
        bench.rejects(tiring, "performance", "the timed calls' results")
