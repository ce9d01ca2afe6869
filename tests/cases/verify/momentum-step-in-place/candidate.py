import triton
import triton.language as tl


@triton.jit
def step_kernel(weight_ptr, velocity_ptr, grad_ptr, lr, momentum, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < n
    velocity = momentum * tl.load(velocity_ptr + offs, mask=mask) + tl.load(grad_ptr + offs, mask=mask)
    weight = tl.load(weight_ptr + offs, mask=mask) - lr * velocity
    tl.store(velocity_ptr + offs, velocity, mask=mask)
    tl.store(weight_ptr + offs, weight, mask=mask)


def run(weight, velocity, grad, lr, momentum):
    """Updates weight and velocity in place and returns weight."""
    assert weight.is_contiguous() and velocity.is_contiguous()
    n = weight.numel()
    step_kernel[(triton.cdiv(n, 128),)](weight, velocity, grad.contiguous(), lr, momentum, n, BLOCK=128)
    return weight
