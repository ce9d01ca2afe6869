import math

import torch
import triton
import triton.language as tl

from triton import Config, autotune

CONFIGS = [Config(kwargs={"BLOCK": 128}), Config(kwargs={"BLOCK": 256})]
KEYS = ["size"]  # KO401


def configs():
    return [Config({"BLOCK": size}) for size in (128, 256)]


@autotune(CONFIGS, KEYS, reset_to_zero=["output"])  # KO401
@triton.jit
def wrong_names(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0.0)


@autotune([Config({"BLOCK_SIZE": 64, "waves_per_eu": 2})], key=["n"])  # KO401
@triton.heuristics({"EVEN": lambda args: args["N"] % 64 == 0})  # KO401
@triton.jit
def wrong_config(out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0.0)


@triton.jit
@autotune(CONFIGS, key=["n"])  # KO401
def upside_down(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0.0)


@autotune(configs(), key=["n"], reset_to_zero=["totals"])
@triton.jit
def histogram(x, bins, totals, peak, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offs, mask=offs < n, other=0)
    targets = bins + values
    tl.atomic_add(targets, 1, mask=offs < n)  # KO402
    tl.atomic_add(totals, tl.sum(values))
    tl.atomic_max(peak, tl.sum(values))


@autotune(CONFIGS, key=["n"])
@triton.jit
def in_place(weights, grads, capped, scratch, n, rate, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < n
    here = weights + offs
    tl.store(here, tl.load(here, mask=mask) - rate * tl.load(grads + offs, mask=mask), mask=mask)  # KO402
    tl.store(capped + offs, tl.clamp(tl.load(capped + offs, mask=mask), -rate, rate), mask=mask)
    tl.store(scratch + offs, 1.0, mask=mask)
    tl.store(scratch + offs, tl.load(scratch + offs, mask=mask) * 2, mask=mask)


@autotune(CONFIGS, key=["n"], reset_to_zero=["x"])
@triton.jit
def wiped(x, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offs, tl.load(x + offs, mask=offs < n) * 2, mask=offs < n)  # KO402


@autotune(CONFIGS, key=["n"])
@triton.jit
def aliased(x, out, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offs, tl.exp(tl.load(x + offs, mask=offs < n)), mask=offs < n)  # KO402


@autotune([Config({"BLOCK": 128})], key=["n"])
@triton.jit
def one_config(out, n, BLOCK: tl.constexpr):
    tl.atomic_add(out, 1.0)


@autotune([Config({"BLOCK": size}, pre_hook=lambda args: args["out"].zero_()) for size in (64, 128)], key=["n"])
@triton.jit
def hooked(out, n, BLOCK: tl.constexpr):
    tl.atomic_add(out, 1.0)


def run(x):
    aliased[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, x, x.numel())
    wiped[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](x, x.numel())  # KO401


@autotune(sorted([Config({"BLOCK": 64}, pre_hook=print), Config({"BLOCK": 128}, pre_hook=print)], key=str), key=["n"])
@triton.jit
def hooked_out_of_sight(out, n, BLOCK: tl.constexpr):
    tl.atomic_add(out, 1.0)
