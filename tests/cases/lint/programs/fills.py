# --- min-zero-fill
@triton.jit
def k(x, o, n, B: tl.constexpr):
    best = float("inf")
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
        best = tl.minimum(best, tl.min(v, 0))
    tl.store(o, best)


# --- neg-inf-into-sum
@triton.jit
def k(x, o, p, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=float("-inf"))  # KO203
    tl.store(o, tl.max(v))
    tl.store(p, tl.sum(v) / n)


# --- where-zero-then-max
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n)
    w = tl.where(c < n, v, 0.0)  # KO203
    tl.store(o, tl.max(w))


# --- attention-no-mask-on-scores
@triton.jit
def k(Q, K, O, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, D)
    j = tl.arange(0, BN)
    q = tl.load(Q + m[:, None] * D + d[None, :], mask=m[:, None] < n, other=0.0)
    kk = tl.load(K + j[None, :] * D + d[:, None], mask=j[None, :] < n, other=0.0)
    s = tl.dot(q, kk)
    tl.store(O + m, tl.sum(tl.exp(s), 1), mask=m < n)  # KO203


# --- variance
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0).to(tl.float32)
    d = v - tl.sum(v, 0) / n
    tl.store(o, tl.sum(d * d, 0) / n)  # KO203


# --- mask-multiply-max
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    m = c < n
    v = tl.load(x + c, mask=m, other=0.0)  # KO203
    tl.store(o, tl.argmax(v * 0.5, 0))


# --- helper-max
@triton.jit
def top(v):
    return tl.max(v, axis=0)

@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0)  # KO203
    tl.store(o, top(v))


# --- reduce-with-maximum
@triton.jit
def mx(a, b):
    return tl.maximum(a, b)

@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
    tl.store(o, tl.reduce(v, 0, mx))


# --- tl-softmax-zero
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
    tl.store(o + c, tl.softmax(v), mask=c < n)


# --- keepdims-softmax2d
@triton.jit
def k(x, o, M, N, BM: tl.constexpr, BN: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.arange(0, BN)[None, :]
    m = (r < M) & (c < N)
    v = tl.load(x + r * N + c, mask=m, other=0.0)  # KO203
    e = tl.where(m, tl.exp(v - tl.max(v, axis=1, keep_dims=True)), 0.0)
    tl.store(o + r * N + c, e / tl.sum(e, axis=1, keep_dims=True), mask=m)


# --- max-with-indices
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
    best, at = tl.max(v, axis=0, return_indices=True)
    tl.store(o, at)


# --- running-max-init-zero
@triton.jit
def k(x, o, n, B: tl.constexpr):
    best = tl.full((B,), float("-inf"), tl.float32)
    for s in tl.range(0, n, B):
        c = s + tl.arange(0, B)
        v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
        best = tl.where(v > best, v, best)
    tl.store(o, tl.max(best))


# --- min-fill-neg-inf
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=-float("inf"))  # KO203
    tl.store(o, tl.max(v) - tl.min(v))


# --- min-abs-zero
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)  # KO203
    tl.store(o, tl.min(tl.abs(v)))


# --- count-compare
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.sum((v == 0).to(tl.int32)))  # KO203
