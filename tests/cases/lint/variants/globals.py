import math

import torch
import triton
import triton.language as tl

from math import pi, sqrt

EPS: tl.constexpr = 1e-6
LOG2E = 1 / math.log(2)
LOW, HIGH = -1.0, 1.0
STEPS = (1, 2)
GAIN = tl.constexpr(2.0)
DOUBLE_GAIN = GAIN * 2
ACC = tl.float32
exp = tl.exp
n = 4


def plain(x):
    return x


@triton.constexpr_function
def halved(size):
    return size // 2


@triton.jit
def annotated_only(x):
    tl.store(x, tl.load(x) + EPS)  # KO103


@triton.jit
def computed(x):
    tl.store(x, tl.load(x) * LOG2E)  # KO103


@triton.jit
def unpacked(x):
    tl.store(x, tl.minimum(tl.load(x), HIGH))  # KO103


@triton.jit
def a_tuple(x):
    tl.store(x + STEPS[0], 0.0)  # KO103


@triton.jit
def imported_number(x):
    tl.store(x, pi)  # KO103


@triton.jit
def allowed(x, n, SCALE: tl.constexpr = LOG2E):
    LOW = 0.0
    tl.store(x + n, exp(tl.load(x).to(ACC)) * GAIN * DOUBLE_GAIN * SCALE * math.pi + LOW + math.sqrt(halved(8)))


@triton.jit
def python_helper(x):
    tl.store(x, plain(tl.load(x)))  # KO104


@triton.jit
def imported_function(x, BLOCK: tl.constexpr):
    tl.store(x, sqrt(BLOCK))  # KO104


@triton.jit
def builtin(x):
    tl.store(x, abs(tl.load(x)))  # KO104


@triton.jit
def math_on_data(x):
    tl.store(x, math.exp(tl.load(x)))  # KO104


@triton.jit
def torch_on_data(x):
    tl.store(x, torch.exp(tl.load(x)))  # KO104


@triton.jit
def host_cdiv(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0), triton.cdiv(n, BLOCK))  # KO104


@triton.jit
def conversion(x, n):
    tl.store(x + tl.program_id(0), 1 / float(n))  # KO104


@triton.jit
def compile_time_arithmetic(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) + min(n, 3), float(triton.cdiv(BLOCK, 8)) + float("inf"))
