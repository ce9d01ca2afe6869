import triton
import triton.language as tl


@triton.jit
def axpy_kernel(x_ptr, y_ptr, out_ptr, alpha, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < n
    x = tl.load(x_ptr + offs, mask=mask)
    y = tl.load(y_ptr + offs, mask=mask)
    tl.store(out_ptr + offs, alpha * x + y, mask=mask)


def run(x, y, alpha):
    x, y = x.contiguous(), y.contiguous()
    n = x.numel()
    axpy_kernel[(triton.cdiv(n, 64),)](x, y, y, alpha, n, BLOCK=64)
    return y
