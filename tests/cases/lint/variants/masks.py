import math

import torch
import triton
import triton.language as tl


@triton.jit
def store_forgotten(src, dst, count, STEP: tl.constexpr):
    first = STEP * tl.program_id(axis=0)
    where = tl.arange(0, STEP) + first
    values = tl.load(src + where, where < count)
    targets = dst + where
    tl.store(targets, values)  # KO201


@triton.jit
def columns_forgotten(x, out, M, N, sm, sn, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    tile = tl.load(x + rows[:, None] * sm + cols[None, :] * sn, mask=rows[:, None] < M)  # KO201
    tl.store(out + rows[:, None] * N + cols[None, :], tile, mask=(rows < M)[:, None] & (cols < N)[None, :])


@triton.jit
def weight_forgotten(x, w, out, n, HAS_WEIGHT: tl.constexpr, BLOCK: tl.constexpr):
    x += tl.program_id(0) * n
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + cols, mask=n > cols)
    if HAS_WEIGHT:
        values *= tl.load(w + cols)  # KO201
    tl.store(out + tl.program_id(0) * n + cols, values, mask=n > cols)


@triton.jit
def in_a_loop(x, y, out, n, BLOCK: tl.constexpr):
    acc = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        lanes = tl.arange(0, BLOCK)
        acc += tl.load(x + start + lanes, mask=lanes < n - start, other=0.0) * tl.load(y + start + lanes)  # KO201
    tl.store(out, tl.sum(acc))


@triton.jit
def advancing_pointers(a, b, c, K, BM: tl.constexpr, BK: tl.constexpr):
    ks, ms = tl.arange(0, BK), tl.arange(0, BM)
    left, right = a + ms[:, None] * K + ks[None, :], b + ks[:, None] * BM + ms[None, :]
    acc = tl.zeros([BM, BM], tl.float32)
    for k in range(tl.cdiv(K, BK)):
        acc += tl.dot(tl.load(left, mask=ks[None, :] < K - k * BK, other=0.0), tl.load(right))  # KO201
        left += BK
        right += BK * BM
    tl.store(c + ms[:, None] * BM + ms[None, :], acc)


@triton.jit
def block_offsets(BLOCK: tl.constexpr):
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def through_a_helper(x, counts, n, BLOCK: tl.constexpr):
    offs = block_offsets(BLOCK)
    tl.atomic_add(counts + offs, tl.load(x + offs, mask=offs < n))  # KO201


@triton.jit
def made_and_never_used(x, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < n
    tl.store(x + offs, 0.0)  # KO201


@triton.jit
def masked_too_late(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * n + cols)  # KO201
    tl.store(out + tl.program_id(0), tl.sum(tl.where(cols < n, values, 0.0)))


@triton.jit
def no_mask_at_all(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0.0)  # KO201


@triton.jit
def rounded_row(x, out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + tl.arange(0, BLOCK))))  # KO201


@triton.jit
def loop_with_no_mask(x, n, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        tl.store(x + start + tl.arange(0, BLOCK), 0.0)  # KO201


def ragged(x, out):
    n = x.numel()
    no_mask_at_all[((n + 127) // 128,)](x, 128)
    rows, cols = x.shape
    rounded_row[(rows,)](x, out, cols, triton.next_power_of_2(cols))
    masked_too_late[(rows,)](x, out, cols, triton.next_power_of_2(cols))
    loop_with_no_mask[(1,)](x, n, 64)


@triton.jit
def whole_blocks(x, out, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, tl.load(x + offs), mask=offs < n)


def divisible(x, out):
    if x.numel() % 128:
        raise ValueError("not a whole number of blocks")
    whole_blocks[(x.numel() // 128,)](x, out, x.numel(), 128)


@triton.jit
def pads(x, out, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, tl.load(x + offs, mask=offs < n, other=0.0))


def padded(x):
    blocks = triton.cdiv(x.numel(), 64)
    out = torch.empty(blocks * 64, device=x.device)
    pads[(blocks,)](x, out, x.numel(), 64)


@triton.jit
def wrapped_and_clamped(x, y, out, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offs % n) + tl.load(y + tl.minimum(offs, n - 1)) + tl.load(y + tl.where(offs < n, offs, 0))
    tl.store(out + offs, values + tl.load(y + tl.arange(0, BLOCK)), mask=offs < n)


@triton.jit
def fast_path(x, out, n, EVEN: tl.constexpr, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offs) if EVEN else tl.load(x + offs, mask=offs < n)
    if (tl.program_id(0) + 1) * BLOCK <= n:
        tl.store(out + offs, values)
    else:
        tl.store(out + offs, values, mask=offs < n)


@triton.jit
def body_then_tail(x, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    whole = n // BLOCK * BLOCK
    for start in range(0, whole, BLOCK):
        tl.store(x + start + lanes, 0.0)
    tl.store(x + whole + lanes, 0.0, mask=whole + lanes < n)


@triton.jit
def scratch_rows(x, scratch, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(scratch + row * BLOCK + cols, tl.load(x + row * n + cols, mask=cols < n, other=0.0))


@triton.jit
def one_too_many(x, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(x + tl.program_id(0) * n + cols, 0.0, mask=n >= cols)  # KO202


@triton.jit
def forgets_the_start(x, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(x + tl.program_id(0) * BLOCK + lanes, 0.0, mask=lanes < n)  # KO202


@triton.jit
def up_to_the_last(x, bounds, last, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(x + cols, tl.load(bounds + cols, mask=cols <= n), mask=cols <= last)


def bounds_of(x, bounds):
    assert max(x.size(1), len(x)) <= 1024
    one_too_many[(x.size(0),)](x, x.size(1), 1024)
    forgets_the_start[(triton.cdiv(len(x), 64),)](x, len(x), 64)
    up_to_the_last[(1,)](x, bounds, len(x) - 1, len(x), 1024)


@triton.jit
def keywords(x, n, low, CAUSAL: tl.constexpr, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside, high = offs < n, offs >= low
    either = inside or high  # KO205
    with_a_scalar = low > 0 and inside  # KO205
    chained = low <= offs < n  # KO205
    flagged = CAUSAL and inside
    if low > 0 and n > 0:
        tl.store(x + offs, 0.0, mask=inside & high)


@triton.jit
def declined(x, out, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, tl.load(x + offs, None), offs < n)


@triton.jit
def rounded_pitch(x, sums, n, pitch, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(1) * pitch + offs, tl.load(x + offs, mask=offs < n))


def with_a_rounded_pitch(x, sums):
    rounded_pitch[(triton.cdiv(len(x), 128), 2)](x, sums, len(x), math.ceil(len(x) / 128) * 128, 128)


@triton.jit
def part_of_a_tile(x, out, TILE: tl.constexpr, PARTS: tl.constexpr, PART: tl.constexpr):
    offs = tl.program_id(0) % PARTS * PART + tl.arange(0, PART)
    tl.store(out + offs, tl.load(x + offs), mask=offs < TILE)


@triton.jit
def one_group(x, out, heads, GROUP: tl.constexpr):
    offs = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    tl.store(out + offs, tl.load(x + offs), mask=offs < heads)


def in_equal_groups(x, out, groups):
    one_group[(groups,)](x, out, len(x), len(x) // groups)


@triton.jit
def prefix_and_whole(sizes, others, rank, ranks: tl.constexpr):
    lanes = tl.arange(0, ranks)
    return tl.sum(tl.load(sizes + lanes, mask=lanes < rank, other=0)) + tl.sum(tl.load(others + lanes))
