# --- store-unmasked-2d-bias
@triton.jit
def k(x, b, y, M, N, sm, BM: tl.constexpr, BN: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    m = (rm[:, None] < M) & (rn[None, :] < N)
    v = tl.load(x + rm[:, None] * sm + rn[None, :], mask=m)
    bias = tl.load(b + rn)  # KO201
    tl.store(y + rm[:, None] * sm + rn[None, :], v + bias[None, :], mask=m)

def run(x, b):
    M, N = x.shape
    y = torch.empty_like(x)
    k[(triton.cdiv(M, 32), triton.cdiv(N, 64))](x, b, y, M, N, x.stride(0), 32, 64)
    return y


# --- no-masks-at-all-n-param
@triton.jit
def k(x, y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i) * 2)  # KO201

def run(x, block=512):
    y = torch.empty_like(x)
    n = x.numel()
    k[((n + block - 1) // block,)](x, y, BLOCK=block)
    return y


# --- no-masks-meta-grid
@triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 128})], key=["n"])
@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i) * 2)  # KO201

def run(x, y):
    k[lambda m: (triton.cdiv(x.numel(), m["B"]),)](x, y, x.numel())


# --- no-masks-n-is-launcher-param
@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i) * 2)  # KO201

def run(x, y, n):
    k[(triton.cdiv(n, 128),)](x, y, n, 128)


# --- k-loop-unmasked
@triton.jit
def k(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    pa = a + rm[:, None] * K + rk[None, :]
    pb = b + rk[:, None] * N + rn[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(tl.cdiv(K, BK)):
        u = tl.load(pa, mask=rm[:, None] < M, other=0.0)  # KO201
        v = tl.load(pb, mask=rn[None, :] < N, other=0.0)
        acc = tl.dot(u, v, acc)
        pa += BK
        pb += BK * N
    tl.store(c + rm[:, None] * N + rn[None, :], acc, mask=(rm[:, None] < M) & (rn[None, :] < N))

def run(a, b, c):
    M, K = a.shape
    N = b.shape[1]
    k[(triton.cdiv(M, 64), triton.cdiv(N, 64))](a, b, c, M, N, K, 64, 64, 32)


# --- loop-cdiv-unmasked
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros((B,), tl.float32)
    for i in range(0, tl.cdiv(n, B)):
        acc += tl.load(x + i * B + tl.arange(0, B))  # KO201
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), B=256)


# --- loop-stale-mask
@triton.jit
def k(x, o, n, B: tl.constexpr):
    cols = tl.arange(0, B)
    mask = cols < n  # KO202
    acc = tl.zeros((B,), tl.float32)
    for s in range(0, n, B):
        acc += tl.load(x + s + cols, mask=mask, other=0.0)
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), B=256)


# --- mask-wrong-limit
@triton.jit
def k(x, y, M, N, BM: tl.constexpr, BN: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    v = tl.load(x + rm[:, None] * N + rn[None, :], mask=(rm[:, None] < M) & (rn[None, :] < N))
    tl.store(y + rn[:, None] * M + rm[None, :], tl.trans(v), mask=(rn[:, None] < M) & (rm[None, :] < N))  # KO202

def run(x, y):
    M, N = x.shape
    k[(triton.cdiv(M, 32), triton.cdiv(N, 32))](x, y, M, N, 32, 32)


# --- gather-unmasked-index
@triton.jit
def k(table, idx, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    m = i < n
    j = tl.load(idx + i, mask=m)
    v = tl.load(table + j)  # KO201
    tl.store(out + i, v, mask=m)


# --- scatter-atomic-unmasked
@triton.jit
def k(x, hist, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, mask=i < n, other=0)
    tl.atomic_add(hist + v, 1)  # KO201

def run(x, h):
    k[(triton.cdiv(x.numel(), 256),)](x, h, x.numel(), 256)


# --- softmax-store-unmasked
@triton.jit
def k(o, x, so, sx, n, B: tl.constexpr):
    r = tl.program_id(0)
    x += r * sx
    o += r * so
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=-float("inf"))
    e = tl.exp(v - tl.max(v, 0))
    tl.store(o + c, e / tl.sum(e, 0))  # KO201

class F(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        o = torch.empty_like(x)
        B = triton.next_power_of_2(x.shape[-1])
        k[(x.shape[0],)](o, x, o.stride(0), x.stride(0), x.shape[-1], B=B)
        return o


# --- heuristic-pow2-unmasked
@triton.heuristics({"B": lambda a: triton.next_power_of_2(a["n"])})
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    tl.store(o + r, tl.sum(tl.load(x + r * n + tl.arange(0, B))))  # KO201

def run(x, o):
    k[(x.shape[0],)](x, o, x.shape[1])


# --- const-ragged-unmasked
N = 1000
@triton.jit
def k(x, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0)  # KO201

def run():
    x = torch.empty(N, device="cuda")
    k[(triton.cdiv(N, 256),)](x, 256)


# --- plus-one-grid-unmasked
@triton.jit
def k(x, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0)  # KO201

def run(x):
    k[(x.numel() // 256 + 1,)](x, 256)


# --- mask-precedence
@triton.jit
def k(x, M, N, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(x + i[:, None] * N + i[None, :], 0, mask=i[:, None] < M & i[None, :] < N)  # KO205


# --- where-or
@triton.jit
def k(x, B: tl.constexpr):
    i = tl.arange(0, B)
    v = tl.load(x + i)
    tl.store(x + i, tl.where(v < -1 or v > 1, 0.0, v))  # KO205


# --- scalar-and-block
@triton.jit
def k(x, M, N, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(x + r * N + c, 0.0, mask=r < M and c < N)  # KO205


# --- unmasked-shape-product
@triton.jit
def k(x, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0)  # KO201

def run(x):
    b, c, h, w = x.shape
    k[(triton.cdiv(b * c * h * w, 256),)](x, 256)


# --- stencil-neighbour
@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    m = i < n
    tl.store(y + i, tl.load(x + i + 1, mask=m) - tl.load(x + i, mask=m), mask=m)  # KO202

def run(x, y):
    k[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), 256)


# --- weight-unmasked-constexpr-n
@triton.jit
def k(x, w, y, N: tl.constexpr, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    v = tl.load(x + r * N + c, mask=c < N, other=0.0)
    tl.store(y + r * N + c, v * tl.load(w + c), mask=c < N)  # KO201


# --- unmasked-after-a-conditional-copy
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    tl.store(o + r, tl.sum(tl.load(x + r * n + tl.arange(0, B))))  # KO201

def run(x, o):
    if not x.is_contiguous():
        x = x.contiguous()
    k[(x.shape[0],)](x, o, x.shape[1], max(16, triton.next_power_of_2(x.shape[1])))
