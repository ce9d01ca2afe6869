import math

import torch
import triton
import triton.language as tl

LOWEST = tl.constexpr(float("-inf"))


@triton.jit
def extremes(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    live = cols < n
    unfilled = tl.load(x + cols, mask=live)  # KO203
    tl.store(out, unfilled.to(tl.float32).max())
    zeros = tl.load(x + cols, live, 0)  # KO203
    tl.store(out, tl.min(zeros * 2.0, axis=0))
    opposite = tl.load(x + cols, mask=live, other=LOWEST)  # KO203
    tl.store(out, tl.argmin(opposite, 0))
    ones = tl.load(x + cols, mask=live, other=1.0)  # KO203
    tl.store(out, tl.sum(ones))
    refilled = tl.where(live, tl.load(x + cols, mask=live), 0.0)  # KO203
    tl.store(out, tl.max(refilled))


@triton.jit
def variance(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + cols, mask=cols < n, other=0.0)
    centred = values - tl.sum(values) / n
    tl.store(out, tl.sum(centred * centred) / n)  # KO203
    kept = tl.where(cols < n, centred, 0.0)
    tl.store(out, tl.sum(kept * kept) / n)
    tl.store(out, tl.sum(centred * values) + tl.sum(centred * (cols < n)))


@triton.jit
def exponentials(x, out, n, scale, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.exp(tl.load(x + cols, mask=cols < n, other=0.0))))  # KO203
    scores = tl.load(x + cols, mask=cols < n, other=-1e9) * scale
    tl.store(out, tl.sum(tl.exp(scores - tl.max(scores))))
    tl.store(out, tl.sum(tl.log(tl.load(x + cols, mask=cols < n, other=1.0))))


@triton.jit
def tiles(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN)
    across = tl.load(x + rows[:, None] * BN + cols[None, :], mask=rows[:, None] < M, other=0.0)
    tl.store(out + rows, tl.max(across, axis=1), mask=rows < M)
    both = (rows[:, None] < M) & (cols[None, :] < N)
    ragged = tl.load(x + rows[:, None] * N + cols[None, :], mask=both, other=0.0)  # KO203
    tl.store(out + rows, tl.max(ragged, axis=-1), mask=rows < M)


@triton.jit
def over_a_loop(x, out, n, mean, BLOCK: tl.constexpr):
    best, squares = tl.full([BLOCK], LOWEST, tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        values = tl.load(x + cols, mask=cols < n, other=0.0)  # KO203
        best = tl.maximum(best, values)
        squares += (values - mean) * (values - mean)
    tl.store(out, tl.max(best))
    tl.store(out, tl.sum(squares))  # KO203


@triton.jit
def harmless(x, lengths, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + cols, mask=cols < n, other=0.0)
    tl.store(out, tl.max(values * values) + tl.max(values.abs()) + tl.maximum(tl.max(values), 1e-6))
    tl.store(out, tl.max(tl.maximum(values, 0.0)) + tl.argmax(tl.where(cols < n, values, -1.0), 0))
    tl.store(out, tl.max(values + tl.where(cols < n, 0.0, LOWEST)))
    for i in range(tl.max(tl.load(lengths + cols, mask=cols < n, other=0))):
        tl.store(out + i, 0.0)


@triton.jit
def never_masked(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out, tl.max(tl.load(x + cols, mask=cols < n, other=0.0)))


def run(x, out):
    never_masked[(1,)](x, out, 256, 256)


@triton.jit
def weighted(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out, tl.max(tl.load(x + cols, mask=cols < n, other=0.0) * tl.rand(1, cols)))
