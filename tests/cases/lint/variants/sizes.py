import math

import torch
import triton
import triton.language as tl

TAIL = tl.constexpr(48)


@triton.jit
def local_half(x, BLOCK: tl.constexpr):
    half = BLOCK // 2
    tl.store(x + tl.program_id(0) + tl.arange(0, half), 0.0)  # KO101


@triton.jit
def annotated_half(x, BLOCK: tl.constexpr):
    half: tl.constexpr = BLOCK // 2
    tl.store(x + tl.program_id(0) + tl.arange(0, half), 0.0)


@triton.jit
def local_constant(x):
    width = 32
    tl.store(x + tl.program_id(0), tl.sum(tl.zeros((width,), tl.float32)))  # KO101


@triton.jit
def alias_of_constexpr(x, BLOCK: tl.constexpr):
    width = BLOCK
    tl.store(x + tl.program_id(0) + tl.arange(0, width), 0.0)  # KO101


@triton.jit
def moving_range(x, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    tl.store(x + tl.arange(start, start + BLOCK), 0.0)  # KO101


@triton.jit
def unrolled_by_argument(x, n):
    for i in tl.static_range(n):  # KO101
        tl.store(x + tl.program_id(0) + i, 0.0)


@triton.jit
def by_keyword(x, n):
    tl.store(x + tl.program_id(0) + tl.arange(start=0, end=n), 0.0)  # KO101


@triton.jit
def lanes(width):
    return tl.arange(0, width)  # KO101


@triton.jit
def hands_a_run_time_size_on(x, n):
    tl.store(x + tl.program_id(0) + lanes(n), 0.0)


@triton.jit
def other_lanes(width):
    return tl.arange(0, width)


@triton.jit
def hands_a_constexpr_on(x, BLOCK: tl.constexpr):
    block = tl.load(x + tl.program_id(0) + other_lanes(BLOCK))
    tl.store(x + tl.arange(0, block.shape[0]) + tl.arange(0, min(BLOCK, 64)), block)


@triton.jit
def literal_shape(x):
    tl.store(x, tl.sum(tl.full([16, 24], 1.0, tl.float32)))  # KO102


@triton.jit
def shifted_range(x):
    tl.store(x + tl.arange(3, 19), 0.0)


@triton.jit
def shifted_odd_range(x):
    tl.store(x + tl.arange(1, 64), 0.0)  # KO102


@triton.jit
def from_a_global(x):
    tl.store(x + tl.arange(0, TAIL), 0.0)  # KO102


@triton.jit
def too_long(x):
    tl.store(x + tl.arange(0, 1 << 21), 0.0)  # KO102
