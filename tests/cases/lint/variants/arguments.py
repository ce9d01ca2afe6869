import torch
import triton
import triton.language as tl

LOWEST = torch.finfo(torch.float32).min
SCALE = 2.0


@triton.jit
def scaled(value, FACTOR: tl.constexpr = SCALE):
    return value * FACTOR


@triton.jit
def one_bound(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(BLOCK), 0.0)  # KO110


@triton.jit
def bounds_by_name(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(start=0, end=BLOCK), 0.0)


@triton.jit
def no_dtype(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), tl.zeros([BLOCK]))  # KO110


@triton.jit
def dtype_of_torch(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), tl.zeros([BLOCK], torch.float32))  # KO110


@triton.jit
def cast_as_in_torch(x, n, BLOCK: tl.constexpr):
    tl.store(x, tl.load(x).to(torch.float16))  # KO110


@triton.jit
def other_without_mask(x, n, BLOCK: tl.constexpr):
    tl.store(x, tl.load(x, other=1.0))  # KO110


@triton.jit
def fourth_axis(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(3), 0.0)  # KO110


@triton.jit
def float_size(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK / 2), 0.0)  # KO110


@triton.jit
def two_lengths(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, 16) * 64 + tl.arange(0, 64), 0.0)  # KO111


@triton.jit
def two_axes(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64), 0.0)


@triton.jit
def upper_half(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(16, 32), tl.load(x + tl.arange(0, 16)))


@triton.jit
def length_one(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, 1) + tl.arange(0, 16), 0.0)


@triton.jit
def mask_of_the_other_axis(x, n, BLOCK: tl.constexpr):
    rows, cols = tl.arange(0, 16), tl.arange(0, 64)
    tl.store(x + rows[:, None] * 64 + cols[None, :], 0.0, mask=rows < n)  # KO111  # KO201


@triton.jit
def inner_axes(x, n, BLOCK: tl.constexpr):
    a = tl.zeros([16, 32], tl.float16)
    tl.store(x, tl.sum(tl.dot(a, a)))  # KO111


@triton.jit
def inner_axes_transposed(x, n, BLOCK: tl.constexpr):
    a = tl.zeros([16, 32], tl.float16)
    tl.store(x, tl.sum(tl.dot(a, tl.trans(a))))


@triton.jit
def dot_of_vectors(x, n, BLOCK: tl.constexpr):
    a = tl.zeros([32], tl.float16)
    tl.store(x, tl.dot(a, a))  # KO111


@triton.jit
def block_into_one_place(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0), tl.zeros([BLOCK], tl.float32))  # KO111


@triton.jit
def one_place_under_a_block_mask(x, n, BLOCK: tl.constexpr):
    tl.store(x, tl.sum(tl.load(x + n, mask=tl.arange(0, BLOCK) < n, other=0.0)))  # KO111


@triton.jit
def grown_axis(x, n, BLOCK: tl.constexpr):
    acc = tl.zeros([BLOCK, 1], tl.float32)
    for i in range(n):
        acc += tl.zeros([BLOCK, BLOCK], tl.float32)  # KO106
    tl.store(x, tl.sum(acc))


@triton.jit
def kept_axis(x, n, BLOCK: tl.constexpr):
    acc = tl.zeros([BLOCK, 1], tl.float32)
    for i in range(n):
        acc += tl.sum(tl.zeros([BLOCK, BLOCK], tl.float32), 1, keep_dims=True)
    tl.store(x, tl.sum(acc))


@triton.jit
def truth_times_a_number(x, n, BLOCK: tl.constexpr):
    flag = 0
    if n > 0:
        flag = (n > 1) * 2
    tl.store(x, flag)


@triton.jit
def limit_of_torch(x, n, BLOCK: tl.constexpr):
    tl.store(x, LOWEST)  # KO103


@triton.jit
def global_as_a_default(x, n, BLOCK: tl.constexpr):
    tl.store(x, scaled(tl.load(x)))


def launch(x):
    block_into_one_place[(1,)](x, 4, 64)
    one_place_under_a_block_mask[(1,)](x, 4, 64)
