# --- grid-floor-2d
@triton.jit
def k(x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tl.store(x + r * N + c, 0.0, mask=(r < M) & (c < N))

def run(x):
    M, N = x.shape
    def grid(META):
        return (triton.cdiv(M, META["BM"]), N // META["BN"])  # KO302
    k[grid](x, M, N, BM=16, BN=64)


# --- grid-wrong-meta
@triton.autotune([triton.Config({"BM": 128, "BN": 32}), triton.Config({"BM": 64, "BN": 64})], key=["M"])
@triton.jit
def k(x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tl.store(x + r * N + c, 0.0, mask=(r < M) & (c < N))

def run(x):
    M, N = x.shape
    k[lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, m["BM"]))](x, M, N)  # KO303


# --- grid-wrong-extent
@triton.jit
def k(x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    r = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tl.store(x + r * N + c, 0.0, mask=(r < M) & (c < N))

def run(x):
    M, N = x.shape
    k[(triton.cdiv(M, 32), triton.cdiv(M, 32))](x, M, N, 32, 32)  # KO303


# --- grid-capped
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    n = x.numel()
    k[(min(triton.cdiv(n, 256), 1024),)](x, n, 256)  # KO303


# --- grid-fixed-count
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    k[(128,)](x, x.numel(), 256)  # KO303


# --- grid-cdiv-args-swapped
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    n = x.numel()
    k[(triton.cdiv(256, n),)](x, n, 256)  # KO303


# --- loop-floor
@triton.jit
def k(x, o, n, B: tl.constexpr):
    acc = tl.zeros([B], tl.float32)
    for i in range(n // B):  # KO302
        c = i * B + tl.arange(0, B)
        acc += tl.load(x + c, mask=c < n, other=0.0)
    tl.store(o, tl.sum(acc))

def run(x, o):
    k[(1,)](x, o, x.numel(), 256)


# --- fixed-block-row
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r, tl.sum(tl.load(x + r * n + c, mask=c < n, other=0.0)))

def run(x, o):
    k[(x.shape[0],)](x, o, x.shape[1], B=1024)  # KO303


# --- tuned-block-row
@triton.autotune([triton.Config({"B": b}) for b in (256, 1024, 4096)], key=["n"])
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r, tl.sum(tl.load(x + r * n + c, mask=c < n, other=0.0)))

def run(x, o):
    k[(x.shape[0],)](x, o, x.shape[1])  # KO303


# --- grid-rows-per-program
@triton.jit
def k(x, M, N, R: tl.constexpr, B: tl.constexpr):
    first = tl.program_id(0) * R
    c = tl.arange(0, B)
    for j in range(R):
        row = first + j
        tl.store(x + row * N + c, 0.0, mask=(c < N) & (row < M))

def run(x):
    M, N = x.shape
    k[(M // 4,)](x, M, N, 4, triton.next_power_of_2(N))  # KO302


# --- launch-pointer-for-size
@triton.jit
def k(x, n, y, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(y + i, tl.load(x + i, mask=i < n), mask=i < n)

def run(x):
    y = torch.empty_like(x)
    k[(1,)](x, y, x.numel(), triton.next_power_of_2(x.numel()))  # KO301


# --- config-product-grid
import itertools
@triton.autotune([triton.Config({"B": b}, num_warps=w) for b, w in itertools.product([64, 512], [2, 4])], key=["n"])
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    k[(triton.cdiv(x.numel(), 512),)](x, x.numel())  # KO303


# --- config-pairs-grid
@triton.autotune([triton.Config({"B": b}, num_warps=w) for b, w in [(64, 2), (512, 4)]], key=["n"])
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    k[(triton.cdiv(x.numel(), 512),)](x, x.numel())  # KO303


# --- module-class-launch
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

class Model(torch.nn.Module):
    def forward(self, x):
        n = x.numel()
        k[(n // self.block,)](x, n, B=self.block)  # KO302


# --- grid-floor-shape-product
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    b, c, h, w = x.shape
    total = b * c * h * w
    k[(int(total / 256),)](x, total, 256)  # KO302


# --- grouped-tiles-floor
@triton.jit
def k(c, M, N, BM: tl.constexpr, BN: tl.constexpr, G: tl.constexpr):
    pid = tl.program_id(0)
    width = G * tl.cdiv(N, BN)
    first = pid // width * G
    rows = min(tl.cdiv(M, BM) - first, G)
    r = (first + pid % rows) * BM + tl.arange(0, BM)
    s = pid % width // rows * BN + tl.arange(0, BN)
    tl.store(c + r[:, None] * N + s[None, :], 0.0, mask=(r[:, None] < M) & (s[None, :] < N))

def run(c):
    M, N = c.shape
    k[lambda m: ((m["M"] // m["BM"]) * triton.cdiv(N, m["BN"]),)](c, M, N, BM=64, BN=64, G=8)  # KO302


# --- grid-counts-columns
@triton.jit
def k(x, o, n, B: tl.constexpr):
    c = tl.arange(0, B)
    tl.store(o + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + c, mask=c < n, other=0.0)))

def run(x, o):
    rows, cols = x.shape
    k[(cols,)](x, o, cols, triton.next_power_of_2(cols))  # KO303
