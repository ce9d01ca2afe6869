"""What gate 2 varies, what it names as not covered, and how the user narrows it."""

from support import SCALE, changed, doing

BRANCH = changed(SCALE, "    tl.store(", "    if factor < 0:\n        x = x + 1\n    tl.store(")
WIDE = changed(SCALE, "tl.program_id(0) *", "tl.program_id(0).to(tl.int64) *")


def test_faults_that_the_workload_does_not_show(project):
    baseline = changed(WIDE, "randn(4096)", "randn(4, 256).bfloat16()")
    faults = {
        ("triton.cdiv(n, 128)", "triton.cdiv(n - 1, 128)"): "all sizes 1",
        ("x * factor", "x.to(tl.float32).to(tl.float16).to(tl.float32) * factor"): "scaled by 1e5",
        ("x * factor", "x * 0.5"): "other scalars",
        ("tl.int64", "tl.int32"): "offsets past 2^31",
    }
    with project.bench(baseline) as bench:
        for (old, new), variation in faults.items():
            assert bench.rejects(changed(baseline, old, new), "correctness", "").variation == variation
        assert "offsets past 2^31" in bench.accepts(baseline).covered


def test_the_user_narrows_the_domain(project):
    unmasked = changed(WIDE, ", mask=mask", "").replace("tl.int64", "tl.int32")
    domain = "\n\ndef domain(x, factor):\n    return x.numel() < 2**31\n"
    with project.bench(WIDE + domain, assume=("x.shape[-1] % 128 == 0",)) as bench:
        coverage = bench.accepts(unmasked)
        assert "4096→3712" in coverage.covered and "4096 size 1 (outside the domain)" in coverage.not_covered
        bench.rejects(changed(unmasked, "triton.cdiv(n, 128)", "32"), "correctness", "varied: 4096→")


def test_a_stray_access_has_its_line_and_changed_lines_that_never_ran_are_named(project):
    with project.bench(BRANCH) as bench:
        example = bench.rejects(changed(BRANCH, "offsets, mask=mask", "offsets"), "correctness", "a load out of bounds")
        assert (example.path, example.line, example.inputs) == ("project/kernel.py", 10, "float32[3839], 0.5")
        edit = changed(BRANCH, "x + 1", "x + 2").replace(
            "    n = x.numel()", "    for _ in [1]:\n        n = x.numel() + 0"
        )
        unverified = [(each.line, each.reason) for each in bench.accepts(edit).unverified]
        assert unverified == [(12, "never ran"), (19, "this loop never ran twice")]


def test_every_config_of_an_autotuner_must_be_right(project):
    configs = "[triton.Config({'BLOCK': 128}), triton.Config({'BLOCK': 64})]"
    tuned = changed(SCALE, "@triton.jit", f"@triton.autotune({configs}, key=['n'])\n@triton.jit").replace(
        ", BLOCK=128", ""
    )
    with project.bench(SCALE) as bench:
        bench.rejects(tuned, "correctness", "with the config")
        right = changed(tuned, "(triton.cdiv(n, 128),)", "lambda meta: (triton.cdiv(n, meta['BLOCK']),)")
        assert "2 more autotune configs" in bench.accepts(right).covered


def test_a_launcher_that_cannot_be_followed_gets_no_verdict(project):
    project.write("a.py", SCALE)
    project.write("b.py", changed(doing("out.zero_()"), "    return out", "    assert out.any()\n    return out"))
    assert "cannot be followed past a use of a kernel's result" in project.refusal("verify", "a.py", "b.py")


def test_races_caps_and_an_autotuner_that_repeats_a_sum(project):
    baseline = changed(SCALE, "tl.store(out_ptr + offsets, x * factor, mask=mask)", "tl.atomic_add(out_ptr, tl.sum(x))")
    baseline = baseline.replace("mask=mask)", "mask=mask, other=0.0)").replace(
        "empty_like(x)", "zeros(1, device=x.device)"
    )
    baseline = changed(baseline, "randn(4096)", "rand(300)")
    configs = "[triton.Config({}, num_warps=warps) for warps in (2, 4)]"
    tuned = changed(baseline, "@triton.jit", f"@triton.autotune({configs}, key=['n'])\n@triton.jit")
    racing = changed(baseline, "atomic_add(out_ptr, ", "store(out_ptr, tl.load(out_ptr) + ")
    capped = changed(baseline, "triton.cdiv(n, 128)", "min(triton.cdiv(n, 128), 65535)")
    with project.bench(baseline) as bench:
        bench.rejects(racing, "correctness", "programs side by side")
        bench.rejects(capped, "correctness", "its kernels load at most 33553920 bytes")
        bench.rejects(tuned, "model", "only the first call is wrong")
        bench.accepts(changed(tuned, "key=['n']", "key=['n'], reset_to_zero=['out_ptr']"))


MODEL = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, x, seed, eps):
        return x * (self.gain.item() + seed % 2) + eps


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(256), 1234, 1e-9]
"""


def test_a_models_weights_and_scalars_and_work_left_to_torch(project):
    kernel = SCALE[: SCALE.index("def get_inputs")]
    right = kernel + changed(
        MODEL, "x * (self.gain.item() + seed % 2)", "scale(x.contiguous(), self.gain.item() + seed % 2)"
    )
    with project.bench("import torch\n" + MODEL) as bench:
        bench.rejects(changed(right, "self.gain.item()", "1.0"), "correctness", "constant weights changed")
        bench.rejects(changed(right, " + seed % 2", ""), "correctness", "1235, 0.125")
        bench.rejects(
            kernel + changed(MODEL, "return x * ", "return scale(x, 1.0) * "), "static", "all of the baseline's"
        )
