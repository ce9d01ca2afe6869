"""Inductor's code for a GPU, as the installed torch writes it and as 2.11 does. cuda_wrappers.py made both."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from kernelopt.analysis.dispatch import nothing_to_gain
from kernelopt.exports.regions import regions_of, stitched_regions, stitches_of
from kernelopt.exports.writing import regions_text
from kernelopt.jobs.model import Capture, Graph, Kernel, Step
from kernelopt.tuner.model.tuner import ModelTuner
from kernelopt.worker.model import wrapper
from kernelopt.worker.model.runtime.stitching import key_of
from support import ROOT, changed

TESTS = ROOT / "tests"


@pytest.fixture(scope="module", params=["installed", "2.11"])
def source(request):
    if request.param == "installed":
        command = [sys.executable, TESTS / "cuda_wrappers.py", TESTS / "data/two_layers.py"]
        return subprocess.check_output(command, text=True)
    return (TESTS / f"data/two_layers.torch-{request.param}.txt").read_text()


def captured(source):
    """With the counts and configs that only a run would give."""
    graph = wrapper.parse(source)
    kernels = {name: replace(each, config={"XBLOCK": 4, "num_warps": 1}) for name, each in graph.kernels.items()}
    graph = replace(graph, steps=tuple(replace(step, count=1) for step in graph.steps), kernels=kernels)
    return Capture({}, (graph,), (), 1.0, 1.0, 1.0)


def test_steps_and_the_buffers_between_them(source):
    (graph,) = (capture := captured(source)).graphs
    assert [step.kind for step in graph.steps] == ["library", "kernel", "kernel", "kernel", "library", "kernel"]
    assert {step.library for step in graph.steps if step.kind == "library"} == {"cuBLAS"}
    assert [each.sizes for each in graph.kernels.values()] == [
        *[{"x": 6, "r0_": 32}] * 2,
        {"x": 32, "r0_": 6},
        {"x": 64},
    ]
    assert graph.steps[-1].nodes == ("amax",)
    *_, between, left, right = regions_of(capture, 3)[0].parameters
    assert (between.name, left.is_result, right.is_result) == ("tmp0", True, True)
    assert left.first.buffer == right.first.buffer and left.first.address != right.first.address


def test_the_key_follows_the_code_and_not_the_gpus_number(source):
    other_gpu = source
    for word in ("DeviceGuard(", "set_device(", "get_raw_stream(", "stream", "index=", "cuda:"):
        other_gpu = changed(other_gpu, f"{word}0", f"{word}3")
    assert key_of(other_gpu) == key_of(source) != key_of(changed(source, "32.0", "31.0"))


@pytest.mark.parametrize("fused", [False, True])
def test_stitched_launchers_compute_the_model(source, fused, tmp_path):
    capture = captured(source)
    regions = [*regions_of(capture, 3), regions_of(capture)[-1]] if fused else regions_of(capture)
    stitches = stitches_of(capture, regions)
    assert {each.name for each in stitched_regions(capture, stitches)} == {each.name for each in regions}
    (tmp_path / "wrapper.txt").write_text(source)
    (tmp_path / "launchers.py").write_text(regions_text(regions))
    command = [
        sys.executable,
        TESTS / "stitched_on_cpu.py",
        "wrapper.txt",
        "launchers.py",
        json.dumps(*stitches.values()),
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("floor_ms", "replayed_ms", "searched"), [(1.5, 7.3, True), (4.3, 7.3, False), (4.3, 3, True)])
def test_slow_cuda_graphs_do_not_hide_what_a_kernel_could_gain(floor_ms, replayed_ms, searched):
    graph = Graph("key", (Step(0, "kernel", "pool", count=1, time_ms=4.3, floor_ms=floor_ms),), {}, ())
    assert (nothing_to_gain(Capture({}, (graph,), (), 4.4, 0.1, 4.3, replayed_ms)) is None) is searched


def test_cuda_graphs_are_weighed_again_with_what_the_kernels_could_save():
    step = Step(0, "kernel", "pool", count=1, time_ms=4.0, floor_ms=1.0)
    graph = Graph("key", (step,), {"pool": Kernel("pool", "", "Grid1D", {"x": 1})}, ())
    capture = Capture({}, (graph,), (), time_ms=4.1, host_ms=4.1, busy_ms=4.0, replayed_ms=4.1)
    tuner, alone = (ModelTuner(None, kernels_only) for kernels_only in (False, True))
    assert not tuner._plan(capture).cuda_graphs and tuner._bound_ms(capture) == pytest.approx(1.1, abs=0.01)
    assert [name for name, _ in tuner._hottest(capture)] == ["pool"] and not alone._hottest(capture)
