"""Small models, and the rig with which a machine without a GPU takes them."""

import contextlib
import sys

import pytest

from kernelopt.jobs import kinds
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from support import ROOT

RIG = ROOT / "tests/model_rig"

CONVOLUTION = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(4, 8, 3)
        self.norm = nn.BatchNorm2d(8)
        self.head = nn.Linear(8, width)

    def forward(self, x):
        y = self.norm(self.conv(x)).relu().mean((2, 3))
        y = self.head(y)
        return torch.cumsum(y.flip(1), 1).flip(1)


def get_inputs():
    return [torch.randn(8, 4, 6, 6)]


def get_init_inputs():
    return [32]
"""

# Its results are views, and come from a depthwise and from a 2D convolution.
VOLUMES = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.up = nn.Conv3d(2, 4, 3, padding=1), nn.ConvTranspose3d(4, 4, 2)
        self.apart, self.flat = nn.Conv3d(4, 4, 2, groups=4), nn.Conv2d(4, 4, 1)

    def forward(self, x):
        y = self.first(x)
        z = self.up(y.relu())
        return y, z.view(2, -1) * 2, self.apart(z), self.flat(y[:, :, 0])


def get_inputs():
    return [torch.randn(2, 2, 2, 2, 3)]
"""

# Compares net.py in that layout with the eager model, on a device and in a dtype.
CHANNELS_LAST = """
import sys
import torch
import net
from kernelopt.worker.model.runtime.backend import backend_for

model, x = (each.to(sys.argv[1], getattr(torch, sys.argv[2])) for each in (net.Model().eval(), *net.get_inputs()))
with torch.no_grad():
    fast = torch.compile(model, backend=backend_for({"channels_last_3d": True}, lambda *_: None))
    torch.testing.assert_close(fast(x), model(x), check_stride=True, atol=5e-3, rtol=5e-3)
"""

AWKWARD = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 32)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, *, tokens, scale):
        self.calls += 1
        y = (x + self.table(tokens)) * scale
        torch._dynamo.graph_break()
        return {"both": (y.relu(), [torch.cat([y + 1, y * y], 1)]), "none": None}


def get_model():
    return Net().half()


def get_inputs():
    return {"x": torch.randn(8, 32).half(), "tokens": torch.randint(0, 10, (8,)), "scale": 0.5}
"""

REVERSE_SUM = """\
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cumsum(x.flip(1), 1).flip(1)


def get_inputs():
    return [torch.rand(8, 32)]
"""

HALVES = REVERSE_SUM.replace("torch.cumsum(x.flip(1), 1).flip(1)", "torch.cat([x.cumsum(1), x.cumsum(0)], 1)")

# Inductor gives the kernels of its two graphs one name.
TWO_MISHES = """\
import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        first = torch.nn.functional.mish(x)
        torch._dynamo.graph_break()
        return first, torch.nn.functional.mish(y)


def get_inputs():
    return [torch.randn(8, 32), torch.randn(6, 32)]
"""

# Inductor times whether to pad its matmul's 10 rows.
UNALIGNED = """\
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(16, 32)

    def forward(self, x):
        return torch.cumsum(self.head(x.relu()).flip(1), 1).flip(1)


def get_inputs():
    return [torch.rand(10, 16)]
"""

# In place of REVERSE_SUM's two kernels.
FUSED = """\
@triton.jit
def reverse_sum_kernel(x_ptr, out_ptr, ROWS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    offsets = rows * 32 + 31 - tl.arange(0, 32)[None, :]
    x = tl.load(x_ptr + offsets, mask=rows < 8, other=0.0)
    tl.store(out_ptr + offsets, tl.cumsum(x, 1), mask=rows < 8)


def steps_1_to_2(in0, tmp0, out0):
    reverse_sum_kernel[(triton.cdiv(8, 4),)](in0, out0, ROWS=4)
"""


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(RIG))


# Only x differs from seed to seed. With a table of two rows, Inductor's kernel refuses larger `kinds`.
FIXED_INPUTS = """\
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding({rows}, 32)

    def forward(self, x, state, keep, counts, places, gate, kinds):
        return torch.where(keep & (gate != 0), x + state, 0.0) * counts + places, self.table(kinds + 1)


def get_inputs():
    fixed = torch.zeros(32), torch.ones(32, dtype=torch.bool), torch.ones(32, dtype=torch.long), torch.arange(32)
    return [torch.randn(8, 32), *fixed, torch.ones(32), torch.zeros(5, dtype=torch.long)]
"""


@contextlib.contextmanager
def bench_of(text, root, on_gpu=False, **settings):
    (root / "net.py").write_text(text)
    target = load_target(Request(root / "net.py"), Settings(root, **settings), needs_kernel=True)
    with pytest.MonkeyPatch.context() as patch:
        if not on_gpu:
            patch.setenv("PYTHONPATH", str(RIG))
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        with Worker.local(sys.executable, target.blobs, Control()) as worker:
            yield target, worker, worker.run(kinds.TakeProfile(target.subject)), root
