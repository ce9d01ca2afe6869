import math

import torch
import triton
import triton.language as tl

ROWS, COLS = 1 << 17, 1 << 15
HALF = tl.bfloat16


@triton.jit
def flat(x, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # KO204
    tl.store(x + offs, 0.0, mask=offs < n)


@triton.jit
def strided(x, stride, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    tl.store(x + rows[:, None] * stride + cols[None, :], 0.0)  # KO204


@triton.jit
def cast_too_late(x, WIDTH: tl.constexpr):
    start = (tl.program_id(0) * WIDTH).to(tl.int64)  # KO204
    tl.store(x + start + tl.arange(0, WIDTH), 0.0)


@triton.jit
def looped(x, rows, WIDTH: tl.constexpr):
    for row in range(rows):
        tl.store(x + row * WIDTH + tl.arange(0, WIDTH), 0.0)  # KO204


@triton.jit
def gathers(table, ids, out, WIDTH: tl.constexpr):
    row = tl.load(ids + tl.program_id(0))
    tl.store(out + tl.arange(0, WIDTH), tl.load(table + row * WIDTH + tl.arange(0, WIDTH)))  # KO204


@triton.jit
def cast_in_time(x, stride, WIDTH: tl.constexpr):
    tl.store(x + tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH), 0.0)
    tl.store(x + tl.program_id(0) * tl.cast(stride, tl.int64), 0.0)


@triton.jit
def annotated(x, stride: tl.int64):
    tl.store(x + tl.program_id(0) * stride, 0.0)


@triton.jit
def just_fits(x, WIDTH: tl.constexpr):
    tl.store(x + (tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)), 0.0)


@triton.jit
def sizes_unknown(x, stride):
    tl.store(x + (tl.program_id(0) * stride).to(tl.int64), 0.0)  # KO204


def run(ids, out):
    x = torch.empty(ROWS, COLS, dtype=torch.float16, device="cuda")
    flat[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), BLOCK=1024)
    strided[lambda meta: (ROWS // meta["BM"], COLS // meta["BN"])](x, x.stride(0), BM=32, BN=32)
    cast_too_late[(ROWS,)](x, COLS)
    looped[(1,)](x, x.shape[0], COLS)
    gathers[(8,)](x, ids.to(torch.int32), out, COLS)
    cast_in_time[(ROWS,)](x, COLS, COLS)
    annotated[(ROWS,)](x, COLS)
    just_fits[(ROWS // 2,)](x, COLS)


@triton.jit
def from_the_workload(x, stride, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * stride + tl.arange(0, BLOCK), 0.0)  # KO204


def entry(x):
    from_the_workload[(x.shape[0],)](x, x.stride(0), 64)


def main():
    entry(torch.empty(ROWS, COLS, device="cuda"))


@triton.jit
def narrow(x, out, n, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), HALF)  # KO206
    scalar = tl.full((), 0, tl.float16)  # KO206
    product = tl.zeros([BLOCK, BLOCK], dtype=tl.float16)  # KO206
    like_the_input = tl.zeros([BLOCK], dtype=x.dtype.element_ty)  # KO206
    largest = tl.full([BLOCK], float("-inf"), tl.float16)
    wide = tl.zeros([BLOCK], tl.float32)
    for i in range(n):
        values = tl.load(x + i * BLOCK + tl.arange(0, BLOCK))
        total = (values.to(tl.float32) + total).to(HALF)
        scalar += tl.sum(values)
        product = tl.dot(values[:, None] * values[None, :], product * 0, product, out_dtype=tl.float16)
        like_the_input += values
        largest = tl.maximum(largest, values)
        wide += values
    twice = tl.zeros([BLOCK], tl.float16)
    for i in range(2):
        twice += tl.load(x + i * BLOCK + tl.arange(0, BLOCK))
    tl.store(out + tl.arange(0, BLOCK), wide.to(tl.float16))


def sum_halves(x, out):
    narrow[(1,)](x.half(), out, 4096, 64)


@triton.jit
def products(a, b, out, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    left, unknown = tl.load(a + tile), tl.load(b + tile)
    tl.store(out + tile, tl.dot(left, tl.trans(left)))  # KO207
    tl.store(out + tile, tl.dot(left, left, allow_tf32=False) + tl.dot(left, left, input_precision="tf32"))
    tl.store(out + tile, tl.dot(left.to(tl.float16), left.to(tl.float16)) + tl.dot(unknown, unknown))


def multiply(b, out):
    products[(1,)](torch.ones(64, 64, dtype=torch.float32), b, out, 64)
