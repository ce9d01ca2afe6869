import math

import torch
import triton
import triton.language as tl

WIDTH = 3 * 256


@triton.jit
def from_the_launch(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0.0)  # KO102


@triton.autotune([triton.Config({"BLOCK": size}, num_warps=w) for size in (64, 192) for w in (2, 4)], key=[])
@triton.jit
def from_a_config(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0.0)  # KO102


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 192) if size != 192], key=[])
@triton.jit
def filtered_out(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0.0)


@triton.jit
def a_product(x, HEADS: tl.constexpr, DIM: tl.constexpr):
    tl.store(x + tl.arange(0, HEADS * DIM), 0.0)  # KO102


@triton.jit
def from_a_default(x, BLOCK: tl.constexpr = 100):
    tl.store(x + tl.arange(0, BLOCK), 0.0)  # KO102


@triton.jit
def from_an_assertion(x, DIM: tl.constexpr):
    tl.store(x + tl.arange(0, DIM), 0.0)  # KO102


@triton.jit
def not_compiled_for_that_size(x, DIM: tl.constexpr, PADDED: tl.constexpr):
    if DIM == PADDED:
        tl.store(x + tl.arange(0, DIM), 0.0)
    else:
        tl.store(x + tl.arange(0, PADDED), 0.0, mask=tl.arange(0, PADDED) < DIM)


def run(x):
    from_the_launch[(1,)](x, WIDTH)
    a_product[(1,)](x, HEADS=12, DIM=64)
    from_a_default[(1,)](x)
    not_compiled_for_that_size[(1,)](x, 96, triton.next_power_of_2(96))
    assert x.shape[1] == 80
    from_an_assertion[(1,)](x, x.size(1))
