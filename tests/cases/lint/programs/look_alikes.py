# --- gather-index-zero-ok
@triton.jit
def k(table, idx, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    m = i < n
    j = tl.load(idx + i, mask=m, other=0)
    tl.store(out + i, tl.load(table + j), mask=m)


# --- overflow-ptr-add-ok
@triton.jit
def k(x, W: tl.constexpr):
    tl.store(x + tl.program_id(0).to(tl.int64) * W + tl.arange(0, W), 0.0)

def run(x):
    k[(600_000,)](x, 4096)


# --- grid-capped-persistent-ok
@triton.jit
def k(x, n, B: tl.constexpr):
    for s in range(tl.program_id(0) * B, n, tl.num_programs(0) * B):
        i = s + tl.arange(0, B)
        tl.store(x + i, 0.0, mask=i < n)

def run(x):
    n = x.numel()
    k[(min(triton.cdiv(n, 256), 1024),)](x, n, 256)


# --- wrap-modulo-matmul
@triton.autotune([triton.Config({"BM": 64, "BN": 64, "BK": 32}), triton.Config({"BM": 128, "BN": 32, "BK": 64})], key=["M", "N", "K"])
@triton.heuristics({"EVEN_K": lambda a: a["K"] % a["BK"] == 0})
@triton.jit
def k(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN_K: tl.constexpr):
    pm = tl.program_id(0) // tl.cdiv(N, BN)
    pn = tl.program_id(0) % tl.cdiv(N, BN)
    rm = pm * BM + tl.arange(0, BM)
    rn = pn * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    pa = a + (rm % M)[:, None] * K + rk[None, :]
    pb = b + rk[:, None] * N + (rn % N)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(tl.cdiv(K, BK)):
        if EVEN_K:
            u = tl.load(pa)
            v = tl.load(pb)
        else:
            u = tl.load(pa, mask=rk[None, :] < K - i * BK, other=0.0)
            v = tl.load(pb, mask=rk[:, None] < K - i * BK, other=0.0)
        acc += tl.dot(u, v)
        pa += BK
        pb += BK * N
    tl.store(c + rm[:, None] * N + rn[None, :], acc.to(tl.float16), mask=(rm[:, None] < M) & (rn[None, :] < N))

def run(a, b, c):
    M, K = a.shape
    N = b.shape[1]
    k[lambda m: (triton.cdiv(M, m["BM"]) * triton.cdiv(N, m["BN"]),)](a, b, c, M, N, K)


# --- peeled-tail
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], tl.float32)
    for i in range(n // B):
        acc += tl.load(x + i * B + tl.arange(0, B))
    c = n // B * B + tl.arange(0, B)
    acc += tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), 256)


# --- host-tail
@triton.jit
def k(x, B: tl.constexpr):
    tl.store(x + tl.program_id(0) * B + tl.arange(0, B), 0.0)

def run(x):
    full = x.numel() // 256
    k[(full,)](x, 256)
    x.view(-1)[full * 256:] = 0


# --- assert-by-product
@triton.jit
def k(x, B: tl.constexpr):
    tl.store(x + tl.program_id(0) * B + tl.arange(0, B), 0.0)

def run(x):
    blocks = x.numel() // 256
    assert blocks * 256 == x.numel()
    k[(blocks,)](x, 256)


# --- view-proves
@triton.jit
def k(x, B: tl.constexpr):
    tl.store(x + tl.program_id(0) * B + tl.arange(0, B), 0.0)

def run(x):
    rows = x.view(-1, 256)
    k[(x.numel() // 256,)](rows, 256)


# --- checked-in-helper
def check(n, b):
    if n % b:
        raise ValueError("ragged")

@triton.jit
def k(x, B: tl.constexpr):
    tl.store(x + tl.program_id(0) * B + tl.arange(0, B), 0.0)

def run(x):
    check(x.numel(), 256)
    k[(x.numel() // 256,)](x, 256)


# --- torch-check
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    tl.store(o + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + c, mask=c < n, other=0.0)))

def run(x, o):
    torch._check(x.shape[1] <= 4096)
    k[(x.shape[0],)](x, o, x.shape[1], min(4096, triton.next_power_of_2(x.shape[1])))


# --- relu-then-max
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.max(tl.where(v > 0, v, 0.0)))
    tl.store(o + 1, tl.max(v * v))
    tl.store(o + 2, tl.max(tl.maximum(v, -v)))
    tl.store(o + 3, tl.sum((v > 0).to(tl.int32)))
    tl.store(o + 4, tl.max((v != 0).to(tl.int32)))


# --- corrected-count
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.sum((v == 0).to(tl.int32)) - (B - n))


# --- mask-multiplied
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    m = c < n
    v = tl.load(x + c, mask=m, other=0.0)
    d = (v - tl.sum(v) / n) * m
    tl.store(o, tl.sum(d * d))
    tl.store(o + 1, tl.max(v + tl.where(m, 0.0, float("-inf"))))


# --- fill-mean
@triton.jit
def k(x, o, mean, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=mean) - mean
    tl.store(o, tl.sum(v * v))


# --- other-axis
@triton.jit
def k(x, o, M, B: tl.constexpr, W: tl.constexpr):
    r = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + r[:, None] * W + tl.arange(0, W)[None, :], mask=r[:, None] < M, other=0.0)
    tl.store(o + r, tl.max(v, axis=1), mask=r < M)


# --- flash
@triton.jit
def k(Q, K, V, O, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, D)
    q = tl.load(Q + m[:, None] * D + d[None, :], mask=m[:, None] < n, other=0.0)
    top = tl.full([BM], float("-inf"), tl.float32)
    den = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for s in range(0, n, BN):
        j = s + tl.arange(0, BN)
        kk = tl.load(K + j[:, None] * D + d[None, :], mask=j[:, None] < n, other=0.0)
        sc = tl.dot(q, tl.trans(kk))
        new = tl.maximum(top, tl.max(sc, 1))
        p = tl.where(j[None, :] < n, tl.exp(sc - new[:, None]), 0.0)
        den = den * tl.exp(top - new) + tl.sum(p, 1)
        acc = acc * tl.exp(top - new)[:, None] + tl.dot(p.to(tl.float16), tl.load(V + j[:, None] * D + d[None, :], mask=j[:, None] < n, other=0.0))
        top = new
    tl.store(O + m[:, None] * D + d[None, :], acc / den[:, None], mask=m[:, None] < n)


# --- probabilities
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=1.0)
    tl.store(o, tl.sum(v * tl.log(v)))


# --- autotune-overwrite
@triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 128})], key=["n"])
@triton.jit
def k(x, y, top, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, mask=i < n, other=float("-inf"))
    tl.atomic_max(top, tl.max(v))
    tl.store(y + i, v, mask=i < n)
    tl.store(y + i, tl.load(y + i, mask=i < n) * 2, mask=i < n)
    tl.store(x + i, tl.maximum(v, 0.0), mask=i < n)


# --- autotune-copy-half
@triton.autotune([triton.Config({}, num_warps=2), triton.Config({}, num_warps=4)], key=["H"])
@triton.jit
def k(x, H: tl.constexpr):
    i = tl.arange(0, H)
    tl.store(x + H + i, tl.load(x + i) * 2)


# --- kahan-half-output
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], tl.float32)
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        acc += tl.load(x + c, mask=c < n, other=0.0).to(tl.float16)
    tl.store(o, tl.sum(acc).to(tl.float16))


# --- big-int64-stride
@triton.jit
def k(x, stride: tl.int64, W: tl.constexpr):
    tl.store(x + tl.program_id(0) * stride + tl.arange(0, W), 0.0)

def run():
    x = torch.empty(1 << 20, 4096)
    k[(1 << 20,)](x, x.stride(0), 4096)


# --- big-pointer-bump
@triton.jit
def k(x, R, W: tl.constexpr):
    p = x + tl.arange(0, W)
    for r in range(R):
        tl.store(p, 0.0)
        p += W

def run():
    x = torch.empty(1 << 20, 4096)
    k[(1,)](x, 1 << 20, 4096)


# --- just-fits
@triton.jit
def k(x, W: tl.constexpr):
    tl.store(x + tl.program_id(0) * W + tl.arange(0, W), 0.0)

def run(x):
    k[(262144,)](x, 8192)


# --- transposed-with-strides
@triton.jit
def k(x, o, s0, s1, n, B: tl.constexpr):
    c = tl.arange(0, B)
    tl.store(o + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * s0 + c * s1, mask=c < n, other=0.0)))

def sums(x, o):
    k[(x.shape[0],)](x, o, *x.stride(), x.shape[1], triton.next_power_of_2(x.shape[1]))

def run(x, o):
    sums(x.t(), o)


# --- caller-view-then-copy
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    tl.store(o + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + c, mask=c < n, other=0.0)))

def sums(x, o):
    x = x.contiguous()
    k[(x.shape[0],)](x, o, x.shape[1], triton.next_power_of_2(x.shape[1]))

@ensure_contiguous
def sums2(x, o):
    k[(x.shape[0],)](x, o, x.shape[1], triton.next_power_of_2(x.shape[1]))

def run(x, o):
    sums(x.t(), o)
    sums2(x.t(), o)


# --- caller-slices-a-list
@triton.jit
def k(x, o, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(o + i, tl.load(x + i, mask=i < n), mask=i < n)

def run(x, o):
    k[(triton.cdiv(o.numel(), 64),)](x[1:], o, o.numel(), 64)
    k[(triton.cdiv(o.numel(), 64),)](x[:, None], o, o.numel(), 64)
    k[(triton.cdiv(o.numel(), 64),)](x[:, :4].reshape(-1).clone(), o, o.numel(), 64)


# --- square-asserted
@triton.jit
def k(x, M, N, B: tl.constexpr):
    r = tl.program_id(0) * B + tl.arange(0, B)[:, None]
    c = tl.program_id(1) * B + tl.arange(0, B)[None, :]
    tl.store(x + r * N + c, 0.0, mask=(r < M) & (c < N))

def run(x):
    M, N = x.shape
    assert M == N
    k[(triton.cdiv(M, 32), triton.cdiv(M, 32))](x, M, N, 32)


# --- two-per-program
@triton.jit
def k(x, n, B: tl.constexpr):
    for j in tl.static_range(4):
        i = (tl.program_id(0) * 4 + j) * B + tl.arange(0, B)
        tl.store(x + i, 0.0, mask=i < n)

def run(x):
    k[(triton.cdiv(x.numel(), 4 * 128),)](x, x.numel(), 128)


# --- strided-persistent
@triton.jit
def k(x, n, P: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    for _ in range(tl.cdiv(n, P * B)):
        tl.store(x + i, 0.0, mask=i < n)
        i += P * B

def run(x):
    k[(64,)](x, x.numel(), 64, 128)


# --- early-return-and-constexpr-flow
@triton.jit
def k(x, n, MODE: tl.constexpr, B: tl.constexpr):
    if tl.program_id(0) >= n:
        return
    acc = 0.0
    for j in tl.static_range(2):
        acc += tl.load(x + tl.arange(0, B))
    if MODE == "a" and B > 4:
        acc = acc.to(tl.float16)
    tl.store(x + tl.arange(0, B), acc)


# --- range-offset-shapes
@triton.jit
def k(x, H: tl.constexpr):
    lo = tl.arange(0, H)
    hi = tl.arange(H, 2 * H)
    tl.store(x + hi, tl.load(x + lo) + tl.load(x + hi))

def run(x):
    k[(1,)](x, 64)


# --- dynamic-remaining
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    acc = tl.zeros([B], tl.float32)
    for s in range(0, n, B):
        acc += tl.load(x + s + c, mask=c < n - s, other=0.0)
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), 256)


# --- block-is-cdiv-chunk
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    n = x.numel()
    k[(8,)](x, n, triton.next_power_of_2(triton.cdiv(n, 8)))


# --- mod-index
@triton.jit
def k(x, bias, n, C, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, tl.load(x + i, mask=i < n) + tl.load(bias + i % C), mask=i < n)

def run(x, b):
    k[(triton.cdiv(x.numel(), 256),)](x, b, x.numel(), x.shape[1], 256)


# --- stencil
@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    m = i < n
    tl.store(y + i, tl.load(x + i + 1, mask=m) - tl.load(x + i, mask=m), mask=m)

def run(x, y):
    k[(triton.cdiv(x.numel(), 256),)](x, y, x.numel() - 1, 256)


# --- helion-ok
@helion.kernel(static_shapes=True)
def mm(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    m, k = x.size()
    _, n = y.size()
    out = torch.empty([m, n], dtype=x.dtype, device=x.device)
    for tm, tn in hl.tile([m, n]):
        acc = hl.zeros([tm, tn], dtype=torch.float32)
        for tk in hl.tile(k):
            acc = torch.addmm(acc, x[tm, tk], y[tk, tn])
        out[tm, tn] = acc
    return out


# --- columns-of-a-row
@triton.jit
def k(x, o, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(o + i, tl.load(x + i * 3 + 1, mask=i < n), mask=i < n)

def run(x, o):
    k[(triton.cdiv(x.shape[0], 64),)](x, o, x.shape[0], 64)


# --- rotated-prefix
@triton.jit
def k(x, w, cos, D: tl.constexpr, ROPE: tl.constexpr):
    d = tl.arange(0, D)
    v = tl.load(x + d) * tl.load(w + d)
    tl.store(x + d, v * tl.load(cos + d, mask=d < ROPE, other=1.0))


# --- clamped-after-a-scale
@triton.jit
def k(part, o, n, B: tl.constexpr):
    i = tl.arange(0, B)
    top = tl.max(tl.load(part + i, mask=i < n, other=0.0), 0)
    tl.store(o, tl.maximum(top / 448.0, 1e-12))


# --- all-pass
@triton.jit
def k(ids, o, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(o, tl.min(tl.load(ids + i, mask=i < n, other=0), 0) >= 0)


# --- allocated-column-major
@triton.jit
def k(o, M, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(o + tl.program_id(0) * M + i, 1.0, mask=i < M)

def run(M, N):
    o = torch.empty((N, M)).T
    k[(N,)](o, M, triton.next_power_of_2(M))
    return o


# --- helion-flag-and-list
@helion.kernel
def f(x, labels):
    out = torch.empty_like(x)
    for t in hl.tile(x.size(0)):
        if labels is not None:
            continue
        kept = [hl.zeros([t], dtype=torch.float32)] * 2
        kept[0] = x[t]
        out[t] = kept[0]
    return out
