# --- inplace-axpy
@triton.autotune(configs=[triton.Config({"B": b}, num_warps=w) for b in (128, 512) for w in (2, 4)], key=["n"])
@triton.jit
def k(x, y, a, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    p = y + i
    tl.store(p, a * tl.load(x + i, mask=i < n) + tl.load(p, mask=i < n), mask=i < n)  # KO402


# --- inplace-rope-swap
@triton.autotune(configs=[triton.Config({}, num_warps=w) for w in (2, 4)], key=["H"])
@triton.jit
def k(x, H: tl.constexpr):
    i = tl.arange(0, H)
    a = tl.load(x + i)
    b = tl.load(x + H + i)
    tl.store(x + i, -b)  # KO402
    tl.store(x + H + i, a)


# --- inplace-blockptr
@triton.autotune(configs=[triton.Config({"B": 64}), triton.Config({"B": 128})], key=["n"])
@triton.jit
def k(x, n, B: tl.constexpr):
    d = tl.make_tensor_descriptor(x, [n], [1], [B])
    v = d.load([tl.program_id(0) * B])
    d.store([tl.program_id(0) * B], v * 2)  # KO402


# --- atomic-reset-wrong
def cfgs():
    return [triton.Config({"B": 64}), triton.Config({"B": 128})]

@triton.autotune(configs=cfgs(), key=["n"], reset_to_zero=["s"])
@triton.jit
def k(x, s, q, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, mask=i < n, other=0.0)
    tl.atomic_add(s, tl.sum(v))
    tl.atomic_add(q, tl.sum(v * v))  # KO402


# --- atomic-in-helper
@triton.jit
def bump(p, v):
    tl.atomic_add(p, v)  # KO402

@triton.autotune(configs=[triton.Config({"B": 64}), triton.Config({"B": 128})], key=["n"])
@triton.jit
def k(x, s, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    bump(s, tl.sum(tl.load(x + i, mask=i < n, other=0.0)))


# --- key-string
@triton.autotune(configs=[triton.Config({"B": 64}), triton.Config({"B": 128})], key="size")  # KO401
@triton.jit
def k(x, size, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < size)


# --- config-lacks-param
@triton.autotune(configs=[
    triton.Config({"B": 64, "G": 2}),
    triton.Config({"B": 128}),  # KO401
], key=["n"])
@triton.jit
def k(x, n, B: tl.constexpr, G: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, G, mask=i < n)

def run(x):
    k[lambda m: (triton.cdiv(x.numel(), m["B"]),)](x, x.numel())


# --- config-lower-typo
@triton.autotune(configs=[triton.Config({"block": 64})], key=["n"])  # KO401
@triton.jit
def k(x, n, block_size: tl.constexpr):
    i = tl.program_id(0) * block_size + tl.arange(0, block_size)
    tl.store(x + i, 0, mask=i < n)


# --- inplace-alias-in-launch
@triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 128})], key=["n"])
@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)  # KO402

def run(x):
    k[lambda m: (triton.cdiv(x.numel(), m["B"]),)](x, x.view(-1), x.numel())


# --- key-is-tuned
@triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 128})], key=["B"])  # KO401
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)
