"""Candidates of each kind of fault, one after another on one worker, which must stay healthy throughout."""

import os

import pytest

from support import IMPORTS, SCALE, changed, processes_with

LAUNCH = "    n = x.numel()\n"


def doing(code):
    return changed(SCALE, LAUNCH, f"{LAUNCH}    {code}\n")


def expect(bench, text, gate, message):
    obstacle = bench.judge(text).obstacle
    assert (obstacle.name, obstacle.status) == (gate, "failed"), obstacle
    assert message in obstacle.detail


def test_static_faults(project):
    with project.bench(SCALE) as bench:
        expect(bench, SCALE + "def (", "static", "syntax error")
        expect(bench, changed(SCALE, "def scale(x, factor)", "def scale(x, by)"), "static", "became scale(x, by)")
        expect(bench, changed(SCALE, "x * factor", "x * nonesuch"), "static", "nonesuch")
        expect(bench, doing("return x * factor"), "static", "launches no Triton kernel")
        expect(bench, changed(SCALE, "return out", "return x * factor"), "static", "hands work to torch")
        verdict = bench.judge(changed(SCALE, "def scale(x, factor)", "def scale(x, factor, block=128)"))
        assert verdict.correct and not verdict.faster and verdict.speed is None


def test_library_calls_stay(project):
    baseline = changed(SCALE, LAUNCH, f"    x = x @ torch.eye(x.shape[-1])\n{LAUNCH}").replace(
        "randn(4096)", "randn(8, 32)"
    )
    with project.bench(baseline) as bench:
        expect(bench, changed(baseline, "x @ torch.eye(x.shape[-1])", "x"), "static", "drops a library call")
        assert bench.judge(
            changed(baseline, "x @ torch.eye(x.shape[-1])", "torch.mm(x, torch.eye(x.shape[-1]))")
        ).correct


def test_wrong_results(project):
    with project.bench(SCALE) as bench:
        expect(bench, changed(SCALE, "x * factor", "x * factor * 1.001"), "correctness", "the baseline in float64 has")
        expect(bench, changed(SCALE, "triton.cdiv(n, 128)", "n // 128"), "correctness", "float32[3839]")
        expect(bench, changed(SCALE, "return out", "return out.half()"), "correctness", "output is float16[4096]")
        expect(bench, changed(SCALE, "return out", "return out, n"), "correctness", "it gives output[0], output[1]")
        expect(
            bench,
            changed(SCALE, "    return out", "    x.zero_()\n    return out"),
            "correctness",
            "writes to inputs[0]",
        )
        expect(bench, changed(SCALE, "triton.cdiv(n, 128)", "32"), "correctness", "float32[8208]")


def test_a_candidate_that_takes_its_process_down_is_only_a_failed_candidate(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_GATES_{os.getpid()}", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with project.bench(SCALE, timeout=8) as bench:
        expect(bench, doing("__import__('os')._exit(7)"), "static", "exited with status 7")
        expect(bench, doing("__import__('ctypes').string_at(0)"), "static", "Segmentation fault")
        expect(bench, doing("__import__('subprocess').run(['sleep', '600'])"), "static", "did not finish in 8 s")
        expect(bench, doing("__import__('os').environ['OPENAI_API_KEY']"), "static", "KeyError")
        assert bench.judge(doing("print('x' * 1_000_000)")).correct
    assert processes_with(marker) == []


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
        assert "4096 ragged (the baseline is not sound there)" in verdict.gates[1].detail


def test_the_backward_pass_is_compared(project):
    function = """
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return scale(x, 2.0)

    @staticmethod
    def backward(ctx, grad):
        return scale(grad, 2.00)


run = Scale.apply


def get_inputs():
    return [torch.randn(256, requires_grad=True)]
"""
    baseline = SCALE[: SCALE.index("def get_inputs")] + function
    with project.bench(baseline) as bench:
        assert "and backward" in bench.judge(baseline).gates[2].detail
        expect(bench, changed(baseline, "2.00", "2.01"), "correctness", "gradients[0]")


def test_a_reference_that_computes_something_else_does_not_excuse_a_candidate(project):
    baseline = SCALE + "\n\ndef reference(x, factor):\n    return x * factor * 3\n"
    with project.bench(baseline) as bench:
        expect(
            bench,
            changed(baseline, "offsets, x * factor", "offsets, x * factor * 1.01"),
            "correctness",
            "baseline in float64",
        )


@pytest.mark.gpu
def test_faults_that_only_a_gpu_shows(project):
    baseline = changed(SCALE, "randn(4096)", "randn(1 << 24)")
    with project.bench(baseline, timeout=20) as bench:
        expect(bench, changed(baseline, "x_ptr + offsets", "x_ptr + offsets + (1 << 42)"), "correctness", "illegal")
        expect(bench, changed(baseline, "factor, mask=mask", "factor"), "correctness", "a write out of bounds")
        itself = bench.judge(IMPORTS + baseline)
        assert itself.correct and itself.gates[3].status == "failed" and itself.speed is not None
