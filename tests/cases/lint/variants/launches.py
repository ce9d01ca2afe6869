import math

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr, FACTOR: tl.constexpr = 2):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, tl.load(x + offs, mask=offs < n) * FACTOR, mask=offs < n)


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 512}, num_warps=6)], key=["n"])  # KO301
@triton.heuristics({"EVEN": lambda args: args["n"] % 512 == 0})
@triton.jit
def tuned(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offs, 0.0, mask=offs < n)


@triton.jit
def unrolled(x, n, BLOCK: tl.constexpr, TIMES: tl.constexpr):
    for i in tl.static_range(TIMES):
        offs = tl.program_id(0) * BLOCK * TIMES + i * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + offs, 0.0, mask=offs < n)


@triton.jit
def strides_over(x, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        offs = start + tl.arange(0, BLOCK)
        tl.store(x + offs, 0.0, mask=offs < n)


@triton.jit
def tiled(x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tl.store(x + rows * N + cols, 0.0, mask=(rows < M) & (cols < N))


@triton.jit
def second_axis(x, N, BN: tl.constexpr):
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    tl.store(x + tl.program_id(0) * N + cols, 0.0, mask=cols < N)


@triton.jit
def row_sums(x, out, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + cols, mask=cols < n, other=0.0)))


@triton.jit
def pitched_sums(x, out, pitch, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * pitch + cols, mask=cols < n, other=0.0)))


@triton.jit
def strided_sums(x, out, pitch, step, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(x + tl.program_id(0) * pitch + cols * step, mask=cols < n, other=0.0)))


@triton.jit
def grouped(x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // across * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :]
    tl.store(x + rows * N + cols, 0.0, mask=(rows < M) & (cols < N))


@triton.jit
def twice(value, factor):
    return value * factor


@triton.jit
def calls_a_helper(x):
    tl.store(x, twice(tl.load(x)))  # KO301


def ceil_div(a, b):
    return (a + b - 1) // b


def signatures(x, out, n, rest, options):
    grid = (triton.cdiv(n, 64),)
    scale[grid](x, out, BLOCK=64)  # KO301
    scale[grid](x, out, n, 64, 2, 3)  # KO301
    scale[grid](x, out, n, 64, BLOCK=64)  # KO301
    scale[grid](x, out, n, block=64)  # KO301
    scale[grid](x, out, n, 64, SCALE=3)  # KO301
    scale[grid](x, x.numel(), out, 64)  # KO301
    scale[triton.cdiv(n, 64)](x, out, n, 64)  # KO301
    scale[(n / 64,)](x, out, n, 64)  # KO301
    scale(x, out, n, 64)  # KO301
    tuned[grid](x, n, BLOCK=64)  # KO301
    scale[grid](x, out, n, 64, num_warps=8, num_stages=2, waves_per_eu=2)
    scale[grid](x, *rest)
    scale[grid](x, out, **options)
    sizes = {"n": n}
    sizes["BLOCK"] = 64
    scale[grid](x, out, **sizes)
    tuned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)


def rounding(x, out):
    n = x.numel()
    tuned[lambda meta: (n // meta["BLOCK"],)](x, n)  # KO302
    programs = max(1, int(n / 256))  # KO302
    scale[(programs,)](x, out, n, 256)
    scale[(math.ceil(n // 256),)](x, out, n, 256)  # KO302
    scale[(n >> 8,)](x, out, n, 256)  # KO302
    scale[(1000 // 256,)](x, out, 1000, 256)  # KO303
    M, N = x.shape
    tiled[(triton.cdiv(M, 16), N // 32)](x, M, N, 16, 32)  # KO302
    grouped[((M // 16) * triton.cdiv(N, 32),)](x, M, N, 16, 32)  # KO302
    grouped[(triton.cdiv(M, 16) * triton.cdiv(N, 32),)](x, M, N, 16, 32)
    for blocks in ((n + 255) // 256, n // 256 + 1, -(-n // 256), math.ceil(n / 256)):
        scale[(blocks,)](x, out, n, 256)
    scale[(ceil_div(n, 256),)](x, out, n, 256)
    strides_over[(n // 256,)](x, n, 256)


def asserted(x, out):
    assert x.numel() % 256 == 0
    scale[(x.numel() // 256,)](x, out, x.numel(), 256)


def coverage(x, out):
    n = x.numel()
    M, N = x.size()

    def fixed_grid(meta):
        return ((n + 511) // 512,)  # KO303

    tuned[fixed_grid](x, n)
    scale[(triton.cdiv(n, 1024),)](x, out, n, BLOCK=512)  # KO303
    tiled[(triton.cdiv(N, 32), triton.cdiv(M, 32))](x, M, N, 32, 32)  # KO303
    tiled[lambda meta: (triton.cdiv(M, meta["BN"]), triton.cdiv(N, meta["BN"]))](x, M, N, 16, 64)  # KO303
    grouped[(triton.cdiv(M, 64) * triton.cdiv(N, 32),)](x, M, N, 16, 32)  # KO303
    second_axis[(M,)](x, N, 128)  # KO303
    scale[(1,)](x, out, n, 1024)  # KO303
    row_sums[(M,)](x, out, N, min(triton.next_power_of_2(N), 4096))  # KO303
    row_sums[(M,)](x, out, 2000, 1024)  # KO303
    tuned[(triton.cdiv(n, 64),)](x, n)
    unrolled[(triton.cdiv(n, 1024),)](x, n, 256, 4)
    scale[(1,)](x, out, n, triton.next_power_of_2(n))
    if N <= 4096:
        row_sums[(M,)](x, out, N, min(triton.next_power_of_2(N), 4096))


def layouts(x, out):
    M, N = x.shape
    assert max(M, N) <= 1024
    flipped = x.permute(1, 0)
    row_sums[(N,)](flipped, out, M, 1024)  # KO304
    row_sums[(N,)](torch.transpose(x, 0, 1).float(), out, M, 1024)  # KO304
    row_sums[(M,)](x[:, :32], out, 32, 32)  # KO304
    row_sums[(M,)](x[:, ::2], out, N // 2, 1024)  # KO304
    scale[(triton.cdiv(M, 64),)](x[:, 0], out, M, 64)  # KO304
    gate, _ = x.chunk(2, dim=-1)
    scale[(triton.cdiv(gate.numel(), 64),)](gate, out, gate.numel(), 64)  # KO304
    row_sums[(M,)](out.expand(M, N), out, N, 1024)  # KO304
    pitched_sums[(N,)](flipped, out, flipped.stride(0), M, 1024)  # KO304
    row_sums[(N,)](x.T.contiguous(), out, M, 1024)
    row_sums[(M,)](x.t().t(), out, N, 1024)
    row_sums[(8,)](x[:8], out, N, 1024)
    row_sums[(8,)](x[0, :8], out, N, 1024)
    pitched_sums[(M,)](x[:, :32], out, N, 32, 32)
    pitched_sums[(M,)](gate, out, gate.stride(0), N // 2, 1024)
    strided_sums[(N,)](flipped, out, *flipped.stride(), M, 1024)
    strided_sums[(N,)](flipped, out, flipped.stride(0), flipped.stride(1), M, 1024)
    strided_sums[(N,)](flipped, out, 1, N, M, 1024)
    scale[(triton.cdiv(x.numel(), 64),)](flipped, torch.empty_like(flipped), flipped.numel(), 64)
