"""An export in its user's hands, and models whose arguments and results are more than tensors."""

import collections
import contextlib
import dataclasses
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from kernelopt.worker.model.instance import Maker
from kernelopt.worker.model.runtime import replay
from kernelopt.worker.model.runtime.optimized import uncompiled
from kernelopt.worker.model.runtime.signature import conditions_of, form_of, signature_of
from kernelopt.worker.model.structures import Arguments, plain
from models import rig  # noqa: F401

AWKWARD = """\
import collections, dataclasses, torch

Batch = collections.namedtuple("Batch", "x past")


@dataclasses.dataclass(slots=True)
class Result:
    y: torch.Tensor
    same: torch.Tensor


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.drop = torch.nn.Parameter(torch.ones(32)), torch.nn.Dropout()
        self.register_buffer("shift", torch.zeros(32).expand(8, 32))

    def forward(self, batch, scale):
        batch.past.append(y := (batch.x * self.weight + self.shift).relu() * scale)
        torch._dynamo.graph_break()
        return Result(y.view(-1, len(batch.past) * 16), y[1:])


def get_inputs():
    return [Batch(torch.randn(8, 32), []), 2]
"""
USE = """
import copy, pickle, pytest, warnings, torch, net, net_kernelopt

launches, launch = [], net_kernelopt.step_1
net_kernelopt.step_1 = lambda *given: launches.append(launch(*given))
warnings.simplefilter("ignore")


def is_planned(fast, scale=2):
    launches.clear()
    x = net.get_inputs()[0].x
    with torch.no_grad():
        torch.testing.assert_close(fast(net.Batch(x, []), scale).y, fast.model(net.Batch(x, []), scale).y)
    return bool(launches)


models = [net_kernelopt.optimize(net.Model().eval()) for _ in range(10)]
assert all(is_planned(each) and each.fallback is None for each in models)
fast = models[0]
assert fast.weight is fast.model.weight and not hasattr(fast, "height")
for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
    assert twin.weight is not fast.weight and is_planned(twin)
for each in models[:2]:  # the second finds the other code already compiled
    assert not is_planned(each, scale=3) and "other code" in each.fallback and is_planned(each)
with torch.compiler.set_stance("force_eager"):
    assert not is_planned(models[2]) and "eager" in models[2].fallback
assert is_planned(models[2])

fast, model = models[3], models[3].model
fast.weight, fast.note = torch.nn.Parameter(torch.randn(32)), 1
assert model.weight is fast.weight and model.note == 1 and is_planned(fast)
del fast.note
assert not hasattr(model, "note")
fast.model = models[0].model
assert is_planned(fast) and fast.weight is not model.weight
fast.training = True
assert fast.model.training and not fast.eval().model.training
assert is_planned(net_kernelopt.optimize(torch.compile(model)))
fast.register_buffer("own", torch.ones(1))
fast.own = torch.zeros(1)
assert fast.own == 0 and not hasattr(fast.model, "own")
fast.model.model = torch.nn.ReLU()
with pytest.raises(AttributeError, match="the whole model"):
    fast.model = torch.nn.Tanh()
"""


@pytest.mark.usefixtures("rig")
def test_an_export_stands_in_for_torch_compile(project):
    project.write("net.py", AWKWARD)
    result = project.json("optimize", "net.py", "--apply")
    assert (result["outcome"], result["rejected"]) == ("optimized", [])
    done = subprocess.run([sys.executable, project.write("use.py", USE)], cwd=project.root, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    text = (project.root / "net_kernelopt.py").read_text()
    project.write("wrong.py", re.sub(r"tl\.load\(in_ptr1 .*", r"tl.minimum(\g<0>, 1.0)", text))  # gate 2 only lowers it
    whole = project.json("verify", "net.py", "wrong.py", status=1)["gates"][2]
    assert whole["status"] == "failed" and "output['same']" in whole["detail"]


PLAIN = """\
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return {}


def get_inputs():
    return [torch.randn(8, 32)]
"""


@pytest.mark.usefixtures("rig")
def test_results_that_share_memory_only_in_eager_pytorch(project):
    project.write("net.py", PLAIN.format("(y := x.relu()), torch.nn.functional.dropout(y, training=False)"))
    assert project.json("optimize", "net.py")["outcome"] == "optimized"


@pytest.mark.usefixtures("rig")
def test_a_result_that_cannot_be_read_verifies_nothing(project):
    project.write("net.py", PLAIN.format("x.relu().__getitem__"))
    assert "there is no tensor or number to compare" in project.refusal("optimize", "net.py")


@pytest.mark.usefixtures("rig")
def test_gate_3_says_when_eager_was_not_the_reference(project):
    project.write("net.py", PLAIN.format("x.relu() + torch.rand_like(x)"))
    assert "against torch.compile where" in project.json("optimize", "net.py")["gates"][2]["detail"]


FRESH = """
import torch, net, net_net_kernelopt

fast = net_net_kernelopt.optimize((net.net if isinstance(net.net, torch.nn.Module) else net.net()).eval())
with torch.no_grad():
    torch.testing.assert_close(fast(x := torch.randn(8, 32)), fast(x))
assert fast.fallback is None and fast._fitted
"""


@pytest.mark.usefixtures("rig")
@pytest.mark.parametrize(
    "model",
    [
        "net = torch.compile(nn.Sequential(nn.Linear(32, 32), nn.ReLU()))",
        "def net():\n    return nn.Sequential(nn.LazyLinear(32), nn.ReLU())",
    ],
    ids=["a compiled instance", "lazy weights"],
)
def test_other_ways_to_make_a_model(project, model):
    project.write("net.py", f"{PLAIN.format('x')}nn = torch.nn\n{model}\n")
    result = project.json("optimize", "net.py::net", "--apply")
    assert result["outcome"] == "optimized" and "torch.compile where" not in result["gates"][2]["detail"]
    subprocess.run([sys.executable, project.write("use.py", FRESH)], cwd=project.root, check=True)


def test_only_torch_compiles_own_wrapper_is_taken_off():
    class Adapter(torch.nn.Sequential):
        def __getattr__(self, name):
            return getattr(self._modules.get("0"), name)

    compiled = torch.compile(inner := torch.nn.ReLU())
    assert uncompiled(compiled) is inner and type(uncompiled(Adapter(compiled))) is Adapter


@pytest.mark.usefixtures("rig")
def test_a_model_that_does_not_fit_its_inputs_is_told_where(project):
    said = project.refusal("profile", project.write("net.py", PLAIN.format("x @ x")))
    assert "net.py:6: RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x32 and 8x32)" in said


def test_a_miss_under_other_conditions_is_not_held_against_the_usual_ones():
    usual = conditions_of((torch.ones(1), {"scale": [2.0]}))
    assert usual == conditions_of((torch.zeros(1), {"scale": [2.0]})) != conditions_of(({"scale": [3.0]},))
    with torch.autocast("cpu"):
        assert conditions_of(({"scale": [2.0]},)) != usual


def test_arguments_keep_their_classes_and_results_show_their_values():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        x: object

    class Cache:
        def __init__(self):
            self.layers = [Frozen(torch.ones(1))]

    pair = collections.namedtuple("Pair", "x y")(torch.ones(1), 3)
    given = Arguments((pair,), {"cache": Cache()})
    doubled = given.changed(lambda tensor: 2 * tensor)
    assert (doubled.args[0].x, doubled.kwargs["cache"].layers[0].x, given.tensors) == (2, 2, [1, 1])
    assert given.given_to(lambda _, cache: cache.layers.pop()) and len(given.kwargs["cache"].layers) == 1
    assert signature_of([Frozen(torch.ones(3))]) == ["float32[3], strides (1,)"]
    found = plain([Frozen(np.array([4.0])), collections.deque([1j]), torch.device("cpu")])
    assert found == [{"x": torch.tensor([4.0], dtype=torch.float64)}, [[0.0, 1.0]], "device"]


@pytest.mark.parametrize(("shape", "device"), [((), "cpu"), ((2,), "meta")])
def test_a_plain_tensor_attribute_stays_on_the_host_if_the_model_runs_so(shape, device):
    class Scaled(torch.nn.Linear):
        def __init__(self):
            super().__init__(2, 2)
            self.scale = torch.ones(shape)

        def forward(self, x):
            return super().forward(x) * self.scale

    workload = {"get_inputs": lambda: [torch.ones(2)]}
    programs = SimpleNamespace(run=lambda _, work: work(), lookup=lambda *_: Scaled, of_workload=workload.get)
    model = Maker(SimpleNamespace(entry_path="", entry=""), programs, "meta").model()
    assert model.weight.is_meta and model.scale.device.type == device


def test_each_models_weights_get_their_own_recording(monkeypatch):
    fakes = {"device": lambda _: contextlib.nullcontext(), "current_stream": lambda: 1}
    for name, fake in (fakes | {"is_current_stream_capturing": lambda: False}).items():
        monkeypatch.setattr(torch.cuda, name, fake)

    def recording(_call, given, _weights):
        value = int(given[0])
        return SimpleNamespace(replay=lambda _: value)

    monkeypatch.setattr(replay, "_Recording", recording)
    replayed, weights = replay.Replayed(lambda _: None, [0]), [torch.tensor(each) for each in range(40)]
    first, second, third = ([replayed([each]) for each in weights] for _ in range(3))
    assert first == [None] * 40 and second == third == [*range(32), *[None] * 8]
    del weights[:8]
    newcomer = torch.tensor([0] * 1000 + [99])[-1]  # at an address that none of the others had
    assert [replayed([newcomer]) for _ in range(2)] == [None, 99]


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_a_recurrent_layer_is_replayed_within_a_compiled_model_and_left_as_it_was(monkeypatch, kind):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kind(4, 4, 2, batch_first=True)

        def forward(self, x):
            self.layer.flatten_parameters()
            y, state = self.layer(x * 2)
            return self.layer(y, hx=state)

    replays = []
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(
        replay, "Replayed", lambda call, weights: lambda inputs: replays.append(weights) or call(inputs)
    )
    model, x = Model().eval(), torch.randn(3, 5, 4)
    layers, compiled = replay.recurrent_layers(model), torch.compile(model, backend="eager")
    with torch.no_grad():
        with replay.replaying(layers):
            found = compiled(x)
        torch.testing.assert_close(found, model(x))
    assert replays == [[*range(8)]] * 2 and len(layers[0].replayed) == 2 and "forward" not in vars(model.layer)
    with replay.replaying(layers):
        assert compiled(x)[0].requires_grad and len(replays) == 2
    model.layer.forward = patch = lambda x, hx=None: (x * 0, hx)
    with torch.no_grad(), replay.replaying(layers):
        assert not compiled(x)[0].any()
    assert model.layer.forward is patch


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tensor_without_strides_is_another_input_and_no_error():
    for tensor in (torch.eye(2).to_sparse_csr(), torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])):
        assert signature_of([tensor]) == ["a sparse or nested tensor"]
        assert form_of((tensor,)) != form_of((tensor,))
