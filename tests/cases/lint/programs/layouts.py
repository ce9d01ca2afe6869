# --- layout-slice-cols
@triton.jit
def k(x, o, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(o + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)

def run(m):
    col = m[:, 0]
    o = torch.empty(col.shape[0], device=m.device)
    k[(triton.cdiv(col.numel(), 128),)](col, o, col.numel(), 128)  # KO304


# --- layout-chunk
@triton.jit
def k(a, b, o, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(o + i, tl.load(a + i, mask=i < n) * tl.load(b + i, mask=i < n), mask=i < n)

def run(x):
    a, b = x.chunk(2, dim=-1)
    o = torch.empty(a.shape, device=x.device)
    k[(triton.cdiv(a.numel(), 128),)](a, b, o, a.numel(), 128)  # KO304  # KO304


# --- layout-output-contiguous-copy
@triton.jit
def k(x, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, 0.0, mask=i < n)

def run(x):
    k[(triton.cdiv(x.numel(), 128),)](x.t().contiguous(), x.numel(), 128)  # KO304
    return x


# --- layout-discarded-contiguous
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r, tl.sum(tl.load(x + r * n + c, mask=c < n, other=0.0)))

def run(x, o):
    x = x.movedim(0, -1)
    x.contiguous()
    k[(x.shape[0],)](x, o, x.shape[1], triton.next_power_of_2(x.shape[1]))  # KO304


# --- layout-caller-transposes
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r, tl.sum(tl.load(x + r * n + c, mask=c < n, other=0.0)))

def row_sums(x):
    o = torch.empty(x.shape[0], device=x.device)
    k[(x.shape[0],)](x, o, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return o

def run(x):
    return row_sums(x.T)  # KO304


# --- layout-unused-stride
@triton.jit
def k(x, o, s0, s1, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r, tl.sum(tl.load(x + r * s0 + c, mask=c < n, other=0.0)))

def run(x, o):
    v = x.transpose(0, 1)
    k[(v.shape[0],)](v, o, v.stride(0), v.stride(1), v.shape[1], triton.next_power_of_2(v.shape[1]))  # KO304


# --- layout-empty-like-view
@triton.jit
def k(x, o, n, B: tl.constexpr):
    r = tl.program_id(0)
    c = tl.arange(0, B)
    tl.store(o + r * n + c, tl.cumsum(tl.load(x + r * n + c, mask=c < n, other=0.0), 0), mask=c < n)

def run(x):
    v = x.t()
    o = torch.empty_like(v)
    k[(v.shape[0],)](v.contiguous(), o, v.shape[1], triton.next_power_of_2(v.shape[1]))  # KO304
    return o
