import math

import torch
import triton
import triton.language as tl


@triton.jit
def skips(x, n):
    for i in tl.range(0, n):
        if tl.load(x + i) < 0:
            continue  # KO105
        tl.store(x + i, 0.0)


@triton.jit
def leaves_a_while(x, n):
    while n > 0:
        if tl.load(x + n) == 0:
            return  # KO105
        n -= 1


@triton.jit
def leaves_an_unrolled_loop(x, n):
    for i in tl.static_range(3):
        if n == i:
            return
        tl.store(x + i, 0.0)


@triton.jit
def dead_break(x, n):
    for i in range(n):
        if False:
            break
        tl.store(x + i, 0.0)


@triton.jit
def over_a_tuple(x):
    for i in (0, 1):  # KO105
        tl.store(x + i, 0.0)


@triton.jit
def loop_else(x, n):
    for i in range(n):  # KO105
        tl.store(x + i, 0.0)
    else:
        tl.store(x, 1.0)


@triton.jit
def catches(x):
    try:  # KO105
        value = tl.load(x)
    except Exception:
        value = 0.0
    tl.store(x, value)


@triton.jit
def membership(x, BLOCK: tl.constexpr):
    if BLOCK in (16, 32):  # KO105
        tl.store(x, 0.0)


@triton.jit
def power(x, BLOCK: tl.constexpr):
    tl.store(x + BLOCK**2, tl.load(x) ** 2)  # KO105


@triton.jit
def element(x, BLOCK: tl.constexpr):
    tl.store(x, tl.load(x + tl.arange(0, BLOCK))[0])  # KO105


@triton.jit
def element_assigned(x, BLOCK: tl.constexpr):
    acc = tl.zeros([BLOCK], tl.float32)
    acc[0] = 1.0  # KO105


@triton.jit
def pointer_indexed(x, out, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, x[offs])  # KO105


@triton.jit
def integer_start(x, n, BLOCK: tl.constexpr):
    total = 0
    for i in range(n):
        total += tl.sum(tl.load(x + i * BLOCK + tl.arange(0, BLOCK)).to(tl.float32))  # KO106
    tl.store(x, total)


@triton.jit
def running_maximum(x, n, BLOCK: tl.constexpr):
    best = -float("inf")
    i = 0
    while i < n:
        block = tl.load(x + i + tl.arange(0, BLOCK))
        best = tl.maximum(best, block)  # KO106
        i += BLOCK
    tl.store(x, tl.max(best))


@triton.jit
def reduced_too_early(x, n, BLOCK: tl.constexpr):
    acc = tl.zeros((BLOCK, BLOCK), dtype=tl.float32)
    for i in range(n):
        acc = tl.sum(acc, axis=1)  # KO106
    tl.store(x, tl.sum(acc))


@triton.jit
def widened(x, n, BLOCK: tl.constexpr):
    acc = tl.zeros((BLOCK, BLOCK), dtype=tl.float16)
    tile = tl.full((BLOCK, BLOCK), 1.0, tl.float16)
    for i in range(n):
        acc += tl.dot(tile, tile)  # KO106
    tl.store(x, tl.sum(acc))


@triton.jit
def pointer_becomes_a_block(x, n, BLOCK: tl.constexpr):
    for i in range(tl.program_id(0), n):
        x += tl.arange(0, BLOCK)  # KO106
        tl.store(x, 0.0)


@triton.jit
def offset_widens(x, n):
    offset = 0
    for i in range(n):
        offset += tl.program_id(0).to(tl.int64)  # KO106
    tl.store(x + offset, 0.0)


@triton.jit
def only_under_a_flag(x, n, BLOCK: tl.constexpr):
    acc = 0.0
    for i in range(n):
        if BLOCK > 1:
            acc += tl.load(x + tl.arange(0, BLOCK))  # KO106
    tl.store(x, tl.sum(acc))


@triton.jit
def types_that_stay(x, n, BLOCK: tl.constexpr):
    total, count, half = 0.0, 0, tl.zeros([BLOCK], tl.float16)
    grown = 0.0
    for i in tl.static_range(4):
        grown += tl.load(x + i * BLOCK + tl.arange(0, BLOCK))
    for i in range(n):
        total += tl.sum(grown, axis=0) + i
        count += 1
        half = half * 0.5
    tl.store(x + count, total)


@triton.jit
def two_shapes(x, n, BLOCK: tl.constexpr):
    bias = 0.0
    if tl.program_id(0) < n:
        bias = tl.load(x + tl.arange(0, BLOCK))  # KO106
    tl.store(x + tl.arange(0, BLOCK), bias)


@triton.jit
def two_shapes_at_compile_time(x, out, BLOCK: tl.constexpr):
    bias = 0.0
    if out is not None:
        bias = tl.load(out + tl.arange(0, BLOCK))
    if BLOCK > 8:
        extra = 1.0
    tl.store(x + tl.program_id(0) + tl.arange(0, BLOCK), bias + extra)


@triton.jit
def one_side_only(x, n):
    if tl.program_id(0) == 0:
        value = 1.0
    tl.store(x, value)  # KO107


@triton.jit
def both_sides(x, n):
    for i in range(n):
        value = 3.0
    if tl.program_id(0) == 0:
        value = 1.0
    else:
        value = 2.0
    tl.store(x, value)


@triton.jit
def branches_on_a_mask(x, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if offs < n:  # KO108
        tl.store(x, 0.0)


@triton.jit
def branches_on_a_reduction(x, BLOCK: tl.constexpr):
    if tl.max(tl.load(x + tl.arange(0, BLOCK)), 0) > 0:
        tl.store(x, 0.0)


@triton.jit
def never_existed(x):
    tl.store(x, tl.tanh(tl.load(x)))  # KO109


@triton.jit
def moved_out(x):
    tl.store(x, tl.libdevice.exp(tl.load(x)))  # KO109


@triton.jit
def moved_out_of_math(x):
    tl.store(x, tl.math.pow(tl.load(x), 2.0))  # KO109


@triton.jit
def a_torch_method(x, BLOCK: tl.constexpr):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, BLOCK)).float()))  # KO109


@triton.jit
def a_torch_keyword(x, BLOCK: tl.constexpr):
    tl.store(x, tl.load(x + tl.arange(0, BLOCK)).sum(dim=0))  # KO109


@triton.jit
def still_there(x, BLOCK: tl.constexpr):
    block = tl.math.exp2(tl.load(x + tl.arange(0, BLOCK), cache_modifier=".ca")).to(tl.float16, bitcast=False)
    tl.store(x, tl.extra.cuda.libdevice.tanh(block.reshape(2, BLOCK // 2).sum(axis=0).max().to(tl.float32)))


@triton.jit
def refuses_a_size(x, BLOCK: tl.constexpr):
    if BLOCK < 16:
        raise ValueError("too small")
    tl.store(x, 0.0)


@triton.jit
def raises_at_run_time(x):
    if tl.load(x) < 0:
        raise ValueError  # KO105
    tl.store(x, 0.0)


@triton.jit
def never_compiled_together(x, n, BLOCK: tl.constexpr):
    if BLOCK < 16:
        scale = tl.load(x + tl.program_id(0))
    for i in range(n):
        if BLOCK >= 16:
            scale = tl.load(x + tl.arange(0, BLOCK))
        tl.store(x + tl.arange(0, BLOCK), scale)


if triton.__version__ < "3":

    @triton.jit
    def for_an_old_triton(x):
        tl.store(x, tl.math.log1p(tl.load(x)))
