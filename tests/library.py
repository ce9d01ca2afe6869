"""A small package as real ones are: a src layout, autograd, decorators, and launchers apart from their kernels."""

KERNELS = """\
import triton as tr
import triton.language as tl

from .helpers import decayed


@tr.heuristics({"HAS_BIAS": lambda args: args["bias_ptr"] is not None})
@tr.jit
def _forward(x_ptr, g_ptr, bias_ptr, out_ptr, n, scale, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    y = decayed(tl.load(x_ptr + offsets, mask=mask), tl.load(g_ptr + offsets, mask=mask)) * scale
    if HAS_BIAS:
        y += tl.load(bias_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, y, mask=mask)


@tr.jit
def _backward(dy_ptr, g_ptr, dx_ptr, n, scale, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    dx = decayed(tl.load(dy_ptr + offsets, mask=mask), tl.load(g_ptr + offsets, mask=mask)) * scale
    tl.store(dx_ptr + offsets, dx, mask=mask)
"""

HELPERS = """\
import functools

import triton
import triton.language as tl


@triton.jit
def decayed(x, g):
    return x * tl.exp(g)


def contiguous(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*(each.contiguous() if hasattr(each, "contiguous") else each for each in args), **kwargs)

    return wrapper
"""

OPS = """\
import torch
import triton

from . import kernels
from .helpers import contiguous


def launch_forward(x, g, scale):
    out, n = torch.empty_like(x), x.numel()
    kernels._forward[(triton.cdiv(n, 128),)](x, g, None, out, n, scale, BLOCK=128)
    return out


class Decay(torch.autograd.Function):
    @staticmethod
    @contiguous
    def forward(ctx, x, g, scale):
        ctx.save_for_backward(g)
        ctx.scale = scale
        return launch_forward(x, g, scale)

    @staticmethod
    @contiguous
    def backward(ctx, dy):
        dx, n = torch.empty_like(dy), dy.numel()
        kernels._backward[(triton.cdiv(n, 128),)](dy, ctx.saved_tensors[0], dx, n, ctx.scale, BLOCK=128)
        return dx, None, None


@contiguous
def decay(x, log_decay, *, scale=1.0):
    return Decay.apply(x, log_decay.cumsum(-1), scale)


class DecayLayer(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.rate = torch.nn.Parameter(-torch.rand(width))

    def forward(self, x):
        return decay(x, self.rate.detach().expand_as(x))
"""

TESTS = """\
import pytest
import torch
from fade import decay

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def check(x, g):
    y = decay(x, g, scale=0.5)
    torch.testing.assert_close(y, x * g.cumsum(-1).exp() * 0.5)
    y.backward(torch.ones_like(y))


@pytest.mark.parametrize("repeat", range(3))
def test_decay(repeat):
    x = torch.randn(6, 96, device=DEVICE, requires_grad=True)
    check(x, torch.nn.functional.logsigmoid(torch.randn(6, 96, device=DEVICE)) / 16)
"""


def write_library(project):
    files = {"__init__": "from .ops import DecayLayer, decay\n", "kernels": KERNELS, "helpers": HELPERS, "ops": OPS}
    for name, text in files.items():
        project.write(f"src/fade/{name}.py", text)
    project.write("tests/test_fade.py", TESTS)
