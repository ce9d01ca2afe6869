"""Models from the command line, with real Dynamo and Inductor."""

import subprocess
import sys

import pytest

import llm_server
from kernelopt.exports.reading import read_export
from models import AWKWARD, CHANNELS_LAST, CONVOLUTION, FUSED, REVERSE_SUM, TWO_MISHES, UNALIGNED, VOLUMES, rig  # noqa: F401
from scripts import code, plans, role, source_in
from support import changed

USE = """
import warnings
import torch
import net
from net_kernelopt import optimize


def warnings_of(model, fast, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            torch.testing.assert_close(fast(x), model(x), atol=1e-5, rtol=1e-4)
    return [str(each.message) for each in caught if "KernelOPT" in str(each.message)]


torch.manual_seed(9)
model, x = net.Model(32).eval(), torch.randn(8, 4, 6, 6)
with torch.no_grad():
    print(warnings_of(model, optimize(model), x))
    print(warnings_of(model, optimize(model), x[:2]))
    other = net.Model(16).eval()
    print(warnings_of(other, optimize(other), x))
    model.train().norm.eval()
    print(warnings_of(model, optimize(model), x))
print(warnings_of(model.eval(), optimize(model), x))
"""
# Each change comes after calls that have fitted, which are not checked in full.
CHANGES = """
import contextlib
import torch
import net
from net_kernelopt import optimize

torch.set_grad_enabled(False)
x = torch.randn(8, 4, 6, 6)
for change in (
    lambda: x.clone(),
    lambda: x[:2],
    lambda: x.transpose(2, 3),
    lambda: model.half() and x.half(),
    lambda: model.train().norm.eval() and x,
    lambda: undo.enter_context(torch.enable_grad()) or x,
    lambda: setattr(model, "head", torch.nn.Linear(8, 16)) or x,
):
    torch.compiler.reset()
    model = net.Model(32).eval()
    fast = optimize(model)
    fast(x), fast(x)
    with contextlib.ExitStack() as undo:
        other = change()
        torch.testing.assert_close(fast(other), model(other), atol=1e-2, rtol=1e-2)
    print(fast.fallback)
"""
SAME_STRIDES = """
import torch
import net
from net_kernelopt import optimize

model, (x,) = net.Model().eval(), net.get_inputs()
with torch.no_grad():
    fast = optimize(model)
    torch.testing.assert_close(fast(x), model(x), check_stride=True)
assert fast.fallback is None
"""


@pytest.mark.usefixtures("rig")
def test_an_export_serves_other_weights_in_a_new_process_and_falls_back_elsewhere(project):
    project.write("net.py", CONVOLUTION)
    result = project.json("optimize", "net.py")
    assert (result["outcome"], result["export"]) == ("optimized", "net_kernelopt.py")
    assert result["changes"][0] == "convolutions in the model's own layout"
    factors = result["factors"]
    assert min(factors.values()) > 1.1 and factors["plan"] * factors["kernels"] == pytest.approx(result["speedup"])
    assert not (project.root / "net_kernelopt.py").exists()

    assert project.json("resume", result["run"], "--apply")["applied"]
    assert (project.root / "net.py").read_text() == CONVOLUTION
    assert project.json("check", "net_kernelopt.py") == []
    said = subprocess.check_output([sys.executable, project.write("use.py", USE)], cwd=project.root, text=True)
    planned, *fallbacks = said.splitlines()
    assert planned == "[]"
    for line, why in zip(fallbacks, ["for inputs of", "other code", "training mode", "gradients are on"], strict=True):
        assert why in line and line.count("falls back") == 1

    said = subprocess.check_output([sys.executable, project.write("use.py", CHANGES)], cwd=project.root, text=True)
    reasons = ["None", "float32[2,", "1, 6)']", "float16", "training mode", "gradients are on", "other code"]
    for line, why in zip(said.splitlines(), reasons, strict=True):
        assert why in line


@pytest.mark.usefixtures("rig")
@pytest.mark.parametrize(("searched_ms", "later_ms"), [(0.5, 2), (2, 0.5)], ids=["padded", "plain"])
def test_an_export_pads_as_its_search_did_whatever_a_later_timing_says(
    project, monkeypatch, tmp_path, searched_ms, later_ms
):
    project.write("net.py", UNALIGNED)
    monkeypatch.setenv("RIG_PADDED_MS", str(searched_ms))
    assert project.json("optimize", "net.py", "--apply")["outcome"] == "optimized"
    export = read_export((project.root / "net_kernelopt.py").read_bytes())
    assert len(export.options["padded"]) == (searched_ms < 1)

    monkeypatch.setenv("RIG_PADDED_MS", str(later_ms))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "empty"))
    subprocess.run([sys.executable, project.write("use.py", SAME_STRIDES)], cwd=project.root, check=True)
    gates = project.json("verify", "net.py", "net_kernelopt.py")["gates"]
    assert [gate["status"] for gate in gates[:3]] == ["passed"] * 3


@pytest.mark.usefixtures("rig")
def test_another_padding_after_a_resume_is_not_taken_for_a_layouts_gain(project, monkeypatch):
    text = changed(CONVOLUTION, "nn.Conv2d(4, 8, 3)", "nn.Conv2d(4, 8, 3, groups=2)")  # Inductor leaves its layout
    project.write("net.py", changed(text, "randn(8,", "randn(10,") + "torch.backends.mkldnn.enabled = False\n")
    monkeypatch.setenv("RIG_PADDED_MS", "0.5")
    run = project.json("optimize", "net.py", "--budget", "1")["run"]
    monkeypatch.setenv("RIG_PADDED_MS", "2")
    result = project.json("resume", run, "--budget", "600", "--apply")
    assert result["outcome"] == "optimized" and "convolutions in the model's own layout" not in result["changes"]
    assert len(read_export((project.root / "net_kernelopt.py").read_bytes()).options["padded"]) == 1


@pytest.mark.usefixtures("rig")
def test_graph_breaks_keywords_nested_results_buffers_and_halves(project):
    project.write("1 net.py", AWKWARD)
    result = project.json("optimize", "1 net.py", "--kernels-only", "--apply")
    assert (result["outcome"], result["rejected"], result["factors"]["plan"]) == ("optimized", [], pytest.approx(1))
    text = (project.root / "model_1_net_kernelopt.py").read_text()
    assert "def step_2(" in text and "def graph_2_step_1(" in text and "sanitize_overflow=False" in text


@pytest.mark.usefixtures("rig")
def test_the_profile_has_each_step_with_its_lines(project):
    found = project.json("profile", project.write("net.py", CONVOLUTION))
    steps = [(each["kind"], each["lines"][-1]) for each in found["steps"]]
    assert steps[2:] == [("library", 13), ("kernel", 13), ("library", 14), ("kernel", 15), ("kernel", 15)]
    assert all(bool(each["floor_ms"]) == (each["kind"] == "kernel") for each in found["steps"])
    assert len(found["kernels"]) == 5 and sum(found["shares"].values()) == pytest.approx(1)


@pytest.mark.usefixtures("rig")
def test_a_model_with_nothing_to_gain_is_told_so_without_a_search(project):
    project.write("net.py", changed(REVERSE_SUM, "torch.cumsum(x.flip(1), 1).flip(1)", "x @ x.T"))
    result = project.json("optimize", "net.py", "--llm", "m", "--llm-batch", "--output", "out.py")
    assert (result["outcome"], result["candidates"]) == ("kept", {})
    assert result["reason"].startswith("99% of the time is in cuBLAS") and not (project.root / "out.py").exists()


@pytest.mark.usefixtures("rig")
def test_3d_convolutions_get_their_channels_last_and_the_results_keep_their_strides(project):
    result = project.json("optimize", project.write("net.py", VOLUMES), "--apply")
    assert (result["outcome"], result["rejected"]) == ("optimized", [])
    assert result["changes"][0] == "3D convolutions in channels-last layout"
    subprocess.run([sys.executable, project.write("use.py", SAME_STRIDES)], cwd=project.root, check=True)


@pytest.mark.usefixtures("rig")
@pytest.mark.parametrize(
    "use",
    ["y[:, 1:].as_strided((2, 3, 2, 2, 2, 2), (*y.stride(), 1)) * 2", "torch.cond(y.sum() < 1e9, SIN, COS, (y,))"],
)
def test_a_graph_that_depends_on_its_strides_keeps_them(project, use):
    text = changed(VOLUMES, "return y,", f"return {use},") + "SIN, COS = lambda y: y.sin(), lambda y: y.cos()\n"
    project.write("net.py", text)
    subprocess.run(
        [sys.executable, project.write("use.py", CHANNELS_LAST), "cpu", "float32"], cwd=project.root, check=True
    )


@pytest.mark.usefixtures("rig")
def test_no_layout_is_tried_for_1d_convolutions(project):
    body = "torch.conv1d(x[:, None], x[:, None, :3].detach())"
    project.write("net.py", changed(REVERSE_SUM, "torch.cumsum(x.flip(1), 1).flip(1)", body))
    done = project.run("optimize", "net.py")
    assert "of the time is in cuDNN" in done.stdout and "compiling with" not in done.stderr


@pytest.mark.usefixtures("rig")
def test_mish_is_simplified_in_each_of_its_spellings(project):
    mish = "torch.nn.functional.mish(x * 9 - 4) + x * torch.nn.functional.softplus(-x, 1.0, 20.0).tanh()"
    mish += " + torch.nn.functional.softplus(x.half()).tanh()"
    project.write("net.py", changed(REVERSE_SUM, "torch.cumsum(x.flip(1), 1).flip(1)", mish))
    result = project.json("optimize", "net.py", "--apply")
    assert (result["outcome"], result["rejected"]) == ("optimized", [])
    assert "(Mish with one exponential" in result["changes"][0]
    assert "log1p" not in (project.root / "net_kernelopt.py").read_text()


@pytest.mark.usefixtures("rig")
def test_mish_is_simplified_in_each_graph(project):
    result = project.json("optimize", project.write("net.py", TWO_MISHES), "--apply")
    assert (result["outcome"], result["rejected"]) == ("optimized", [])
    assert ["(Mish with one exponential" in each for each in result["changes"]] == [True, True]
    assert "log1p" not in (project.root / "net_kernelopt.py").read_text()


@pytest.mark.usefixtures("rig")
def test_the_agents_fuse_a_run_after_a_wrong_attempt(project):
    def respond(body):
        if role(body) == "planner":
            assert "tmp0: float32[8, 32], strides (32, 1); not needed afterwards" in source_in(body)
            return plans("one pass")
        if role(body) != "executor":
            return '{"decision": "fuse", "reason": "one reads what the other writes"}'
        retried = len(body["messages"]) > 2
        assert not retried or "steps_1_to_2: out0[" in body["messages"][-1]["content"]
        return code(FUSED if retried else changed(FUSED, "31 - ", ""))

    project.json("optimize", project.write("net.py", REVERSE_SUM), "--apply")  # an export that is already there
    with llm_server.scripted(respond) as server:
        flags = ("--llm", "m", "--llm-url", server.url, "--iterations", "1", "--plans", "1", "--apply")
        result = project.json("optimize", "net.py", *flags)
    assert (result["outcome"], result["rejections"]["correctness"]) == ("optimized", 1)
    assert result["changes"][-2] == "one pass" and result["changes"][-1].startswith("ROWS 4 →")
    assert "triton_p" not in (project.root / "net_kernelopt.py").read_text()
    assert project.json("verify", "net.py", "net_kernelopt.py")["verdict"] == "accept"


def test_what_cannot_be_a_target_is_explained(project):
    assert "a model needs a GPU" in project.refusal("optimize", project.write("net.py", REVERSE_SUM))
    assert "no model named Net" in project.refusal("optimize", "net.py::Net")
    project.write("net_kernelopt.py", "mine = 1\n")
    assert "net_kernelopt.py, which is a file of your own" in project.refusal("optimize", "net.py")
    assert "has no inputs for its model" in project.refusal(
        "profile", project.write("b.py", REVERSE_SUM.partition("def get")[0])
    )
