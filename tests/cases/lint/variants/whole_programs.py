import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

VOCAB, DIM = 262144, 16384
if torch.version.hip:
    WARP = 64
else:
    WARP = 32


class Limits:
    TOP = 6.0


@triton.jit
def softmax_kernel(out_ptr, in_ptr, stride, n_rows, n_cols, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), n_rows, tl.num_programs(0)):
        cols = tl.arange(0, BLOCK)
        x = tl.load(in_ptr + row * stride + cols, mask=cols < n_cols, other=0.0)  # KO203
        e = libdevice.exp(x - tl.max(x, axis=0))
        tl.store(out_ptr + row * stride + cols, e / tl.sum(e, axis=0), mask=cols < n_cols)  # KO203


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x2 = x.reshape(-1, x.shape[-1])
        out = torch.empty_like(x2)
        block = max(16, triton.next_power_of_2(x2.shape[1]))
        softmax_kernel[(132,)](out, x2, x2.stride(0), *x2.shape, BLOCK=block)
        return out


@triton.jit
def online_max_kernel(x_ptr, out_ptr, n, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr):
    top = float("-inf")
    for k in range(0, tl.cdiv(n, BLOCK)):
        offs = k * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + tl.program_id(0) * n + offs, mask=offs < n, other=0).to(tl.float32)  # KO203
        if HAS_BIAS:
            x = x * 2.0
        top = tl.maximum(top, tl.max(x))
    tl.store(out_ptr + tl.program_id(0), top)


@triton.jit
def product(a, b):
    return a * b


@triton.jit
def product_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offs = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < n, other=0.0)  # KO203
    tl.store(out_ptr, tl.reduce(x, 0, product))


@triton.jit
def segment_kernel(x_ptr, starts_ptr, out_ptr, BLOCK: tl.constexpr):
    start, end = tl.load(starts_ptr + tl.program_id(0)), tl.load(starts_ptr + tl.program_id(0) + 1)
    offs = start + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < end, other=0.0)  # KO203
    tl.store(out_ptr + tl.program_id(0), tl.min(x))


@triton.jit
def transpose_kernel(src, dst, height, width, TILE: tl.constexpr):
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)
    c = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(src + r[:, None] * width + c[None, :], mask=(r[:, None] < height) & (c[None, :] < width))
    tl.store(dst + c[:, None] * height + r[None, :], tl.trans(tile), mask=c[:, None] < width)  # KO201


@triton.jit
def either_bound_kernel(src, dst, height, width, TILE: tl.constexpr):
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    c = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    inside = (r < height) | (c < width)  # KO202
    tl.store(dst + r * width + c, tl.load(src + r * width + c, mask=inside), mask=inside)


@triton.jit
def area_kernel(src, dst, height, width, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(src + offs, mask=offs < height * width)
    tl.store(dst + offs, x)  # KO201


@triton.jit
def block_pointer_kernel(src, dst, n, BLOCK: tl.constexpr):
    here = tl.make_block_ptr(src, (n,), (1,), (tl.program_id(0) * BLOCK,), (BLOCK,), (0,))  # KO109
    there = tl.make_block_ptr(dst, (n,), (1,), (tl.program_id(0) * BLOCK,), (BLOCK,), (0,))
    tl.store(there, tl.load(here), boundary_check=(0,))  # KO208


@triton.jit
def embedding_kernel(table, out, width, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    base = table + token * width  # KO204
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        tl.store(base + cols, 0.0, mask=cols < width)


def clear_embedding(table, out):
    rows, width = table.shape
    assert rows == VOCAB and width == DIM
    embedding_kernel[(rows,)](table, out, width, BLOCK=1024)


@triton.jit
def long_vector_kernel(x, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # KO204
    tl.store(x + offs, 0, mask=offs < n)


def clear_vector(x):
    n = x.numel()
    assert n > 2**31
    long_vector_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n, BLOCK=1024)


@triton.jit
def globals_kernel(x_ptr):
    tl.store(x_ptr + WARP, 0.0)  # KO103
    tl.store(x_ptr, Limits.TOP)  # KO103


@triton.jit
def count_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], dtype=tl.int32)
    for start in range(0, n, BLOCK):
        offs = start + tl.arange(0, BLOCK)
        total += tl.load(x_ptr + offs, mask=offs < n, other=0) * 0.5  # KO106
    tl.store(out_ptr, tl.sum(total))


@triton.jit
def mean_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    total = 0
    for start in range(0, n, BLOCK):
        offs = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(x_ptr + offs, mask=offs < n, other=0.0)) / n  # KO106
    tl.store(out_ptr, total)


@triton.jit
def negated_kernel(x_ptr, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x_ptr + offs, 0.0, mask=not (offs >= n))  # KO205


@triton.jit
def half_total_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.sum(tl.load(x_ptr + offs, mask=offs < n, other=0.0).to(tl.float32))
    tl.atomic_add(out_ptr, part)  # KO206


def half_total(x):
    out = torch.zeros((), dtype=torch.float16, device=x.device)
    half_total_kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), 256)


@triton.jit
def rounded_back_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    acc = tl.load(out_ptr + tl.arange(0, BLOCK)).to(tl.bfloat16)  # KO206
    for row in range(n):
        acc = acc + tl.load(x_ptr + row * BLOCK + tl.arange(0, BLOCK)).to(tl.bfloat16)
    tl.store(out_ptr + tl.arange(0, BLOCK), acc)


def tuned_configs():
    configs = []
    for block in (128, 256):
        configs.append(triton.Config({"BLOCK": block}))
    return configs


@triton.autotune(configs=tuned_configs(), key=["n"])
@triton.jit
def axpy_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y = tl.load(y_ptr + offs, mask=offs < n)
    y += tl.load(x_ptr + offs, mask=offs < n)
    tl.store(y_ptr + offs, y, mask=offs < n)  # KO402


@triton.jit
def copy_kernel(src, dst, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dst + offs, tl.load(src + offs, mask=offs < n), mask=offs < n)


def copies(x):
    out = torch.empty_like(x)
    rows, cols = x.shape
    copy_kernel[(triton.cdiv(rows, 128),)](x, out, x.numel(), BLOCK=128)  # KO303
    copy_kernel[(rows * cols // 128,)](x, out, rows * cols, BLOCK=128)  # KO302
    part = x.narrow(1, 0, 8)
    copy_kernel[(triton.cdiv(part.numel(), 128),)](part, out, part.numel(), BLOCK=128)  # KO304
    diagonal = x.diagonal()
    copy_kernel[(triton.cdiv(rows, 128),)](diagonal, out, rows, BLOCK=128)  # KO304
    flipped = x.T
    copy_kernel[(triton.cdiv(x.numel(), 128),)](flipped, torch.empty(cols, rows), x.numel(), BLOCK=128)  # KO304


@triton.jit
def width_kernel(x_ptr, WIDTH: tl.constexpr):
    tl.store(x_ptr + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH), 0.0)  # KO102


def by_default(x, width=768):
    width_kernel[(len(x),)](x, WIDTH=width)
