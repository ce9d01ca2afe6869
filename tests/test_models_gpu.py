"""Models on a real GPU: CUDA graphs, Inductor's own autotuners, and models from libraries."""

import subprocess
import sys

import pytest

from kernelopt.exports.regions import regions_of
from kernelopt.jobs import kinds
from kernelopt.tuner.model.choice import Choice
from models import CHANNELS_LAST, FIXED_INPUTS, REVERSE_SUM, VOLUMES, bench_of
from support import changed

pytestmark = pytest.mark.gpu

RESNET = """
import torch
import torchvision


def get_model():
    return torchvision.models.resnet18(weights=None)


def get_inputs():
    return [torch.rand(2, 3, 224, 224)]
"""
TRANSFORMER = """
import torch
from transformers import LlamaConfig, LlamaForCausalLM


def get_model():
    sizes = dict(hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4, vocab_size=1000)
    return LlamaForCausalLM(LlamaConfig(**sizes)).to(torch.bfloat16)


def get_inputs():
    return {"input_ids": torch.randint(0, 1000, (2, 64))}
"""
RECURRENT = """
import torch


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.LSTM(32, 256, 2, batch_first=True), torch.nn.GRU(256, 256, batch_first=True)

    def forward(self, x):
        self.first.flatten_parameters()
        y, (last, _) = self.first(x)
        return self.second(y, last[-1:])[0]


def get_model():
    return Tagger()


def get_inputs():
    return [torch.randn(4, 200, 32)]
"""
USE = """
import warnings
import torch
from net import get_inputs, get_model
from net_kernelopt import optimize


def call(version, given):
    found = version(**given) if isinstance(given, dict) else version(*given)
    return getattr(found, "logits", found)


warnings.filterwarnings("error", "KernelOPT")
torch.manual_seed(5)
with torch.device("cuda"):
    model, inputs = get_model().eval(), [get_inputs() for _ in range(4)]
fast = optimize(model)
with torch.no_grad():
    for _ in range(2):  # the second time with weights that have moved
        outputs = [call(fast, given) for given in inputs]
        for given, output in zip(inputs, outputs):
            expected = call(model, given).float()
            assert (output - expected).norm() < 0.02 * expected.norm()
        old = [weight.data for weight in model.parameters()]
        for weight in model.parameters():
            weight.data = weight.data * 0.9
"""


@pytest.mark.parametrize(
    ("package", "text"),
    [("torchvision", RESNET), ("transformers", TRANSFORMER), ("torch", RECURRENT)],
    ids=["resnet", "llama", "recurrent"],
)
def test_a_librarys_model_gets_an_export_that_runs_in_a_new_process(project, package, text):
    pytest.importorskip(package)
    project.write("net.py", text)
    result = project.json("optimize", "net.py", "--apply")
    print(result["speedup"], result["seconds"], result["changes"], result["factors"], result["gates"])
    assert result["outcome"] == "optimized", (result["reason"], result["rejected"])
    assert "CUDA graphs" in result["changes"]
    subprocess.run([sys.executable, project.write("use.py", USE)], cwd=project.root, check=True)


def test_indices_that_inductors_kernel_refuses_are_left_out_and_the_run_goes_on(tmp_path):
    with bench_of(FIXED_INPUTS.format(rows=2), tmp_path.resolve(), on_gpu=True) as (target, worker, profile, _):
        edit = Choice().candidate(target, profile.machine, profile.capture, regions_of(profile.capture)[::-1]).edit
        finding = worker.run(kinds.CheckVariations(target.subject, edit))
        assert finding.status == "passed" and {"other fixed values", "zeros"} <= set(finding.coverage.covered), finding
        (refused,) = finding.coverage.not_covered
        assert refused.startswith("other integers as in0 in step_2 (Inductor's own kernels fail there")
        assert worker.run(kinds.CheckWhole(target.subject, edit)).status == "passed"


def test_a_wait_for_the_gpu_is_not_the_hosts_work(project):
    body = "(x.cumsum(1) > 0).sum().item()"
    model = changed(changed(REVERSE_SUM, "torch.cumsum(x.flip(1), 1).flip(1)", body), "8, 32", "16384, 32768")
    (call,) = project.json("profile", project.write("net.py", model))["calls"]
    assert call["launcher_ms"] < call["time_ms"] * 0.9


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_cudnn_answers_in_the_layout_that_inductor_expects(project, dtype):
    project.write("net.py", VOLUMES)
    subprocess.run(
        [sys.executable, project.write("use.py", CHANNELS_LAST), "cuda", dtype], cwd=project.root, check=True
    )


PADDING = """
import torch
from kernelopt.worker.model.runtime.backend import backend_for
from kernelopt.worker.model.runtime.stitching import key_of


class Every:
    def __contains__(self, matmul):
        return True


def compiled(only):
    torch.compiler.reset()
    keys, padded = [], set()
    backend = backend_for({"padded": only}, lambda graph, *_: keys.append(key_of(graph.source_code)), padded)
    torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x), atol=1e-4, rtol=1e-4)
    return keys, sorted(padded)


torch.set_grad_enabled(False)
model, x = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(1024, 1000)).cuda(), torch.randn(10, 1024).cuda()
plain, padded = compiled([]), compiled(Every())
assert (len(plain[1]), len(padded[1])) == (0, 1) and plain[0] != padded[0]
assert (compiled(plain[1]), compiled(padded[1])) == (plain, padded)
"""


def test_the_plan_decides_whether_inductor_pads_a_matmul(project):
    subprocess.run([sys.executable, project.write("use.py", PADDING)], cwd=project.root, check=True)
