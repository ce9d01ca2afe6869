"""Helion on a GPU. How much faster a result is belongs to the benchmark."""

import subprocess
import sys

import pytest
import torch

from helion_descriptors import DOUBLE, has_host_descriptors, launch_of, two_loops, with_pin
from helion_lab import PRODUCT, SCALE, STORE, line_of
from support import changed, example

pytestmark = pytest.mark.gpu
ELSEWHERE = """
import torch
from column_sum import column_sum, get_inputs
for x in (get_inputs()[0].cuda(), torch.randn(37, 131072, device="cuda")):
    torch.testing.assert_close(column_sum(x), x.double().sum(0).float(), atol=0.02, rtol=1e-3)
"""


def test_a_winner_is_pinned_and_other_shapes_still_work(project):
    # Helion's default for this kernel cannot be beaten for certain, so the baseline has a poor config of its own.
    poor = "helion.kernel(config=helion.Config(block_sizes=[128, 4]))"
    path = project.write("column_sum.py", changed(example("helion/column_sum"), "helion.kernel()", poor))
    result = project.json("optimize", path.name, "--budget", 40, "--apply")
    assert result["outcome"] == "optimized" and [gate["status"] for gate in result["gates"]] == ["passed"] * 4
    assert "@_pinned(" in path.read_text() and poor in path.read_text() and not result["timing"]["provisos"]
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=project.root, check=True)


def test_the_profile_has_times_and_counters_under_the_kernels_name(project):
    found = project.json("profile", project.write("k.py", example("helion/softmax")))
    assert [(each["name"], each["time_ms"] > 0) for each in found["kernels"]] == [("softmax", True)]
    assert found["no_counters"] or [each["kernel"] for each in found["calls"][0]["counters"]] == ["softmax"]


def test_the_fastest_listed_config_is_the_baseline_and_its_trials_leave_no_trace(project):
    listed = "configs=[helion.Config(block_sizes=[16]), helion.Config(block_sizes=[2048])]"
    text = changed(changed(SCALE, "kernel()", f"kernel({listed})"), "4096", "1 << 24")
    text = changed(text, STORE, f"{STORE}        x[tile] = x[tile] + 1\n")
    with project.bench(text) as bench:
        assert [each.config for each in bench.profile.launches] == [{"configs": 1}]
        bench.accepts(changed(text, "x[tile] * factor", "factor * x[tile]"))


def test_float64_decides_on_a_product_and_a_stray_load_has_its_line(project):
    text = PRODUCT.replace("32, 32", "1024, 1024")
    with project.bench(text) as bench:
        rounded = changed(text, "= total\n", "= total.to(torch.float16).to(torch.float32)\n")
        assert bench.rejects(rounded, "correctness", "output").exact
        stray = changed(text, "a[rows, inner]", "a[rows.index + 1, inner]")
        assert bench.rejects(stray, "correctness", "out of bounds").line == line_of(stray, "rows.index")
        verdict = bench.judge(changed(text, "= total\n", "= total + 0\n"))
    assert verdict.correct and "the baseline is Helion's default config for product" in verdict.speed.caveat


def test_a_pin_with_host_descriptors_has_its_bounds_checked(project):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the pin is for sm_90")
    with project.bench(DOUBLE) as bench:
        assert has_host_descriptors(launch_of(bench, with_pin(DOUBLE)))
        covered = bench.accepts(with_pin(DOUBLE)).covered
    assert any(each.startswith("the bounds of every access") for each in covered)


@pytest.mark.parametrize("pipeline", ["barrier", "static", "dynamic"])
def test_loops_that_depend_on_one_another_go_through_the_gates(project, pipeline):
    text = two_loops(pipeline)
    with project.bench(text) as bench:
        bench.accepts(changed(text, "* 2", "* 2.0"))
        bench.rejects(changed(text, "* 2", "* 3"), "correctness", "output")
