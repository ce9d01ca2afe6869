# --- overflow-flat
N = 3 * 2**30
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)  # KO204
    tl.store(x + i, 0, mask=i < n)

def run(x):
    assert x.numel() == N
    k[(triton.cdiv(N, 1024),)](x, N, 1024)


# --- overflow-meta-grid
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)  # KO204
    tl.store(x + i, 0, mask=i < n)

def run():
    x = torch.empty(5_000_000_000, dtype=torch.int8, device="cuda")
    n = x.numel()
    k[lambda meta: (triton.cdiv(n, meta["B"]),)](x, n, B=1024)


# --- overflow-batch-stride
B, H, S, D = 64, 32, 16384, 128
@triton.jit
def k(x, sb, sh, D: tl.constexpr):
    b = tl.program_id(0)
    h = tl.program_id(1)
    base = x + b * sb + h * sh  # KO204
    tl.store(base + tl.arange(0, D), 0.0)

def run(x):
    assert tuple(x.shape) == (B, H, S, D) and x.is_contiguous()
    k[(B, H)](x, x.stride(0), x.stride(1), D)


# --- overflow-star-strides
@triton.jit
def k(x, s0, s1, D: tl.constexpr):
    tl.store(x + tl.program_id(0) * s0 + tl.arange(0, D) * s1, 0.0)  # KO204

def run():
    x = torch.empty((1 << 20, 4096), device="cuda")
    k[(x.shape[0],)](x, *x.stride(), D=4096)


# --- overflow-late-cast
@triton.jit
def k(x, W: tl.constexpr):
    o = (tl.program_id(0) * W).to(tl.int64)  # KO204
    tl.store(x + o + tl.arange(0, W), 0.0)

def run(x):
    rows, cols = x.shape
    assert rows == 1_000_000 and cols == 4096
    k[(rows,)](x, cols)


# --- overflow-loop
@triton.jit
def k(x, o, R, W: tl.constexpr):
    acc = tl.zeros([W], tl.float32)
    for r in range(R):
        acc += tl.load(x + r * W + tl.arange(0, W))  # KO204
    tl.store(o + tl.arange(0, W), acc)

def run(x, o):
    assert x.shape[0] == 2**20 and x.shape[1] == 4096
    k[(1,)](x, o, x.shape[0], x.shape[1])


# --- overflow-narrowed-index
VOCAB, DIM = 1_000_000, 4096
@triton.jit
def k(ids, table, out, DIM: tl.constexpr):
    t = tl.program_id(0).to(tl.int64)
    row = tl.load(ids + t).to(tl.int32)
    v = tl.load(table + row * DIM + tl.arange(0, DIM))  # KO204
    tl.store(out + t * DIM + tl.arange(0, DIM), v)

def run(ids, table, out):
    assert table.shape == (VOCAB, DIM)
    k[(ids.numel(),)](ids, table, out, DIM)


# --- overflow-size-torch
@triton.jit
def k(x, W: tl.constexpr):
    tl.store(x + tl.program_id(0) * W + tl.arange(0, W), 0.0)  # KO204

SHAPE = (600_000, 4096)
def run(x):
    assert x.shape == torch.Size(SHAPE)
    k[(SHAPE[0],)](x, SHAPE[1])


# --- acc-input-dtype
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], dtype=x.dtype.element_ty)  # KO206
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        acc += tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.sum(acc))

def run(x, o):
    assert x.dtype in (torch.float16, torch.bfloat16)
    k[(1,)](x, o, x.numel(), 128)


# --- acc-constexpr-dtype
@triton.jit
def k(x, o, n, B: tl.constexpr, ACC: tl.constexpr):
    acc = tl.zeros([B], dtype=ACC)  # KO206
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        acc += tl.load(x + c, mask=c < n, other=0.0).to(ACC)
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), 128, ACC=tl.bfloat16)


# --- acc-int8
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], dtype=tl.int8)  # KO206
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        acc += tl.load(x + c, mask=c < n, other=0).to(tl.int8)
    tl.store(o, tl.sum(acc))


# --- acc-while-scalar
@triton.jit
def k(x, o, n):
    total = tl.full((), 0, tl.bfloat16)  # KO206
    i = 0
    while i < n:
        total = total + tl.load(x + i).to(tl.bfloat16)
        i += 1
    tl.store(o, total)


# --- acc-roundtrip
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], dtype=tl.float32)
    for s in range(0, n, B):
        c = s + tl.arange(0, B)
        acc = (acc + tl.load(x + c, mask=c < n, other=0.0)).to(tl.float16).to(tl.float32)  # KO206
    tl.store(o, tl.sum(acc))


# --- acc-dot-out-dtype
@triton.jit
def k(a, o, n, B: tl.constexpr):
    i = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    acc = tl.zeros([B, B], dtype=tl.float16)  # KO206
    for s in range(n):
        u = tl.load(a + s * B * B + i)
        acc = tl.dot(u, u, acc=acc, out_dtype=tl.float16)
    tl.store(o + i, acc)


# --- sum-in-half
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    v = tl.load(x + c, mask=c < n, other=0.0).to(tl.float16)
    tl.store(o, tl.sum(v * v, 0))  # KO206


# --- overflow-2d-tile
M = N = 65536
@triton.jit
def k(x, N, B: tl.constexpr):
    r = tl.program_id(0) * B + tl.arange(0, B)
    c = tl.program_id(1) * B + tl.arange(0, B)
    tl.store(x + r[:, None] * N + c[None, :], 0.0)  # KO204

def run(x):
    assert x.size() == (M, N)
    k[(M // 64, N // 64)](x, N, 64)


# --- overflow-via-get-inputs
@triton.jit
def k(x, s, n, B: tl.constexpr):
    c = tl.arange(0, B)
    tl.store(x + tl.program_id(0) * s + c, 0.0, mask=c < n)  # KO204

def run(x):
    k[(x.shape[0],)](x, x.stride(0), x.shape[1], triton.next_power_of_2(x.shape[1]))

def get_inputs():
    return [torch.randn(32768, 128256)]


# --- overflow-unpacked-assert
@triton.jit
def k(x, T, D: tl.constexpr):
    o = (tl.program_id(0) * T + tl.program_id(1)) * D  # KO204
    tl.store(x + o + tl.arange(0, D), 0.0)

def run(x):
    b, t, d = x.shape
    assert (b, t, d) == (64, 32768, 2048)
    k[(b, t)](x, t, d)


# --- overflow-loaded-ids-int32
@triton.jit
def k(ids, table, out, DIM: tl.constexpr):
    t = tl.program_id(0).to(tl.int64)
    v = tl.load(table + tl.load(ids + t) * DIM + tl.arange(0, DIM))  # KO204
    tl.store(out + t * DIM + tl.arange(0, DIM), v)

def run(ids, table, out):
    assert table.shape == (1_000_000, 4096) and ids.dtype == torch.int32
    k[(ids.numel(),)](ids, table, out, 4096)


# --- tf32-via-float
@triton.jit
def k(a, B: tl.constexpr):
    i = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    u = tl.load(a + i)
    tl.store(a + i, tl.dot(u, u))  # KO207

def run(a):
    if a.dtype is not torch.float32:
        raise TypeError
    k[(1,)](a, 32)


# --- helion-half-acc
@helion.kernel
def mm(x, y):
    m, k = x.size()
    out = torch.empty([m], dtype=x.dtype, device=x.device)
    for tm in hl.tile(m):
        acc = hl.zeros([tm], dtype=torch.float16)  # KO206
        for tk in hl.tile(k):
            acc += x[tm, tk].sum(1)
        out[tm] = acc
    return out
