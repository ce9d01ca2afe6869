# --- size-from-shape-constexpr
@triton.jit
def k(x, D: tl.constexpr):
    tl.store(x + tl.program_id(0) * D + tl.arange(0, D), 0.0)  # KO102

def run(x):
    assert x.shape[1] in (64, 80, 128)
    k[(x.shape[0],)](x, x.shape[1])


# --- size-heuristic
@triton.heuristics({"B": lambda a: 3 * 32})
@triton.jit
def k(x, B: tl.constexpr):
    tl.store(x + tl.arange(0, B), 0.0)  # KO102


# --- size-int-annot
@triton.jit
def k(x, B: int):
    tl.store(x + tl.arange(0, B), 0.0)  # KO101

def run(x):
    k[(1,)](x, 64)


# --- size-pid-start
@triton.jit
def k(x, B: tl.constexpr):
    s = tl.program_id(0) * B
    tl.store(x + tl.arange(s, s + B), 0.0)  # KO101


# --- shape-mismatch
@triton.jit
def k(x, BM: tl.constexpr, BN: tl.constexpr):
    tl.store(x + tl.arange(0, BM) * BN + tl.arange(0, BN), 0)  # KO111

def run(x):
    k[(1,)](x, 32, 64)


# --- global-tensor
TABLE = torch.arange(16, device="cuda")
@triton.jit
def k(x):
    tl.store(x, tl.load(TABLE))  # KO103


# --- global-npot
B = triton.next_power_of_2(100)
@triton.jit
def k(x):
    tl.store(x + tl.arange(0, B), 0)  # KO103


# --- carried-dtype-half
@triton.jit
def k(x, o, n, B: tl.constexpr):
    best = tl.full([B], float("-inf"), tl.float16)
    for i in range(n):
        best = tl.maximum(best, tl.load(x + i * B + tl.arange(0, B)).to(tl.float32))  # KO106
    tl.store(o + tl.arange(0, B), best)


# --- carried-int64
@triton.jit
def k(x, o, n):
    off = 0
    for i in range(n):
        off += tl.load(x + i).to(tl.int64)  # KO106
    tl.store(o, off)


# --- carried-ptr
@triton.jit
def k(x, n, B: tl.constexpr):
    for i in range(n):
        x += tl.arange(0, B)  # KO106
        tl.store(x, 0.0)

def run(x):
    k[(1,)](x, 4, 64)


# --- carried-bool
@triton.jit
def k(x, o, n, B: tl.constexpr):
    found = False
    for i in range(n):
        found = found | (tl.load(x + i * B + tl.arange(0, B)) > 0)  # KO106
    tl.store(o, tl.max(found.to(tl.int32)))


# --- carried-keepdims
@triton.jit
def k(x, o, n, B: tl.constexpr):
    m = tl.zeros([B], tl.float32)
    for i in range(n):
        v = tl.load(x + tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :])
        m = m + tl.sum(v, axis=1, keep_dims=True)  # KO106
    tl.store(o, tl.sum(m))


# --- config-non-pow2
CONFIGS = []
for b in (64, 96, 128):
    CONFIGS.append(triton.Config({"B": b}))

@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)  # KO102
    tl.store(x + i, 0.0, mask=i < n)
