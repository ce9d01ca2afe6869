"""The mended interpreter against torch. test_interpreter.py runs this in a process of its own."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language import arange, load, static_range
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.worker.adapters import launches, roles

roles.assume("interpreter", 90, has_gpu=False)
FLOATS = [torch.bfloat16, torch.float16, torch.float32]


@triton.jit
def apply_kernel(a_ptr, b_ptr, out_ptr, scalar, OP: tl.constexpr, shift=0):
    square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b = tl.load(a_ptr + square + shift), tl.load(b_ptr + square)
    if OP == "add":
        out = a + b
    elif OP == "mul":
        out = a * b
    elif OP == "neg":
        out = -a
    elif OP == "where":
        out = tl.where(a < b, a, b)
    elif OP == "max":
        out = tl.broadcast_to(tl.max(a, axis=1, keep_dims=True), (16, 16))
    elif OP == "sum":
        out = tl.broadcast_to(tl.sum(a, axis=1, keep_dims=True), (16, 16))
    elif OP == "dot":
        out = tl.dot(a, b, input_precision="ieee")
    elif OP == "tanh":
        out = libdevice.tanh(a.to(tl.float32))
    elif OP == "logic":
        out = (a > 0 and b > 0) or a < -1
    elif OP == "scalar":
        out = a.to(tl.float32) * scalar.to(tl.float32)
    else:
        out = a
    tl.store(out_ptr + square, out)


def run(op, a, b, dtype=None, shift=0):
    out = torch.empty_like(a, dtype=dtype)
    with launches.Watch(lambda file: None, {}):
        apply_kernel[(1,)](a, b, out, 0.3, op, shift)
    return out


EXACT = {
    "add": torch.add,
    "mul": torch.mul,
    "neg": lambda a, b: -a,
    "where": torch.minimum,
    "max": lambda a, b: a.amax(1, keepdim=True).expand(16, 16),
    "scalar": lambda a, b: (a.float() * 0.3).to(a.dtype),
}
CLOSE = {"sum": lambda a, b: a.sum(1, keepdim=True).expand(16, 16), "dot": torch.matmul, "tanh": lambda a, b: a.tanh()}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", [*EXACT, *CLOSE])
def test_operation(op, dtype):
    a, b = torch.rand(2, 16, 16).sub(0.2).to(dtype)
    if op in EXACT:
        assert torch.equal(run(op, a, b), EXACT[op](a, b))
    else:
        expected = CLOSE[op](a.double(), b.double()).to(dtype)
        torch.testing.assert_close(
            run(op, a, b), expected, rtol=4 * torch.finfo(dtype).eps, atol=2e-3 * (dtype != torch.float32) + 1e-6
        )


@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_casts_round_to_nearest_even(narrow):
    a = torch.randn(16, 16) * 10
    a[0, :2] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8])
    assert torch.equal(run("copy", a, a, narrow).float(), a.to(narrow).float())
    assert torch.equal(run("copy", a.to(narrow), a, torch.float32), a.to(narrow).float())


@pytest.mark.parametrize(("shift", "element"), [(-1, -1), (1, 256)])
def test_an_access_out_of_bounds_raises(shift, element):
    with pytest.raises(Exception, match=f"a load out of bounds, at element {element} of a_ptr, which has 256"):
        run("copy", torch.ones(16, 16), torch.ones(16, 16), shift=shift)


def test_and_and_or_combine_masks():
    a, b = torch.randn(2, 16, 16)
    assert torch.equal(run("logic", a, b, torch.bool), (a > 0) & (b > 0) | (a < -1))


@triton.jit
def tally_kernel(x_ptr, out_ptr, n):
    for start in static_range(2):
        for index in range(start, n, 2):
            tl.atomic_add(out_ptr + arange(0, 4) % 2, load(x_ptr + index * 4 + arange(0, 4)))


def test_imported_builtins_loop_bounds_and_atomics_on_bfloat16():
    x, out = torch.arange(12).bfloat16(), torch.zeros(2, dtype=torch.bfloat16)
    with launches.Watch(lambda file: None, {}):
        tally_kernel[(1,)](x, out, 3)
    assert out.tolist() == [30, 36]


@triton.jit
def compose(a, b, next_a, next_b):
    return a * next_a, b * next_a + next_b


@triton.jit
def larger(a, b):
    if a > b:
        b = a
    return b


@triton.jit
def combining_kernel(a_ptr, b_ptr, scan_ptr, last_ptr, max_ptr, rounded_ptr):
    rows = tl.arange(0, 4)
    square = rows[:, None] * 8 + tl.arange(0, 8)[None, :]
    a, b = tl.load(a_ptr + square), tl.load(b_ptr + square)
    tl.store(scan_ptr + square, tl.associative_scan((a, b), 1, compose)[1])
    tl.store(last_ptr + rows, tl.reduce((a, b), 1, compose)[1])
    tl.store(max_ptr + rows, tl.reduce(a, 1, larger))
    tl.store(rounded_ptr + square, libdevice.llrint(a * 5) << 1)


def test_a_users_scan_and_reduction_keep_their_order_and_may_branch():
    a, b, scan = torch.randn(3, 4, 8)
    (last, largest), rounded = torch.empty(2, 4), torch.empty(4, 8, dtype=torch.int64)
    with launches.Watch(lambda file: None, {}):
        combining_kernel[(1,)](a, b, scan, last, largest, rounded)
    expected = b.clone()
    for column in range(1, 8):
        expected[:, column] += expected[:, column - 1] * a[:, column]
    torch.testing.assert_close((scan, last, largest), (expected, expected[:, -1], a.amax(1)))
    assert torch.equal(rounded, (a * 5).round().long() * 2)


@triton.jit
def guarded_kernel(x_ptr, out_ptr, n_rows, limit):
    row, cols = tl.program_id(0), tl.arange(0, 4)
    mask = (cols < 4) & (row < n_rows) & (limit > 0.0)
    x = tl.load(x_ptr + row * 4 + cols, mask=mask, other=0.0)
    tl.store(out_ptr + row * 4 + cols, tl.where(~mask, -1.0, x))


def test_a_mask_with_a_scalar_comparison_in_it():
    out = torch.empty(2, 4)
    with launches.Watch(lambda file: None, {}):
        guarded_kernel[(2,)](torch.ones(4), out, 1, 0.5)
        assert out.tolist() == [[1] * 4, [-1] * 4]
        with pytest.raises(Exception, match="out of bounds, at element 3"):
            guarded_kernel[(1,)](torch.ones(3), out, 1, 0.5)


@triton.jit
def counting_kernel(out_ptr, n):
    for i in range(n):
        tl.store(out_ptr + i.to(tl.int64), i)
    for j in tl.range(n):
        place = n + j
        tl.store(out_ptr + place, (j * 2).to(tl.float32))
    for k in range(2):
        last = 6 + k
        tl.store(out_ptr + last, last.to(tl.float32))


def test_a_loops_counter_has_a_tensors_methods():
    out = torch.empty(8)
    with launches.Watch(lambda file: None, {}):
        counting_kernel[(1,)](out, 3)
    assert out.tolist() == [0, 1, 2, 0, 2, 4, 6, 7]


def test_the_absent_gpu_has_a_name():
    assert torch.cuda.get_device_name(0) == "NVIDIA sm_90"


@triton.jit
def reducing_kernel(source, target, OP: tl.constexpr):
    block = source.load([tl.program_id(0) * 4, 0])
    if OP == "add":
        target.atomic_add([0, 0], block)
    else:
        target.atomic_max([0, 0], block)


@pytest.mark.parametrize(("op", "dtype"), [*(("add", each) for each in (*FLOATS, torch.int32)), ("max", torch.int32)])
def test_an_atomic_through_a_descriptor_keeps_to_its_shape(op, dtype):
    x, out = torch.randint(-9, 9, (12, 16)).to(dtype), torch.zeros(4, 16, dtype=dtype)
    reducing_kernel[(3,)](*(TensorDescriptor.from_tensor(each, [4, 16]) for each in (x, out[:3])), op)
    blocks = x.view(3, 4, 16)[:, :3]
    assert out[:3].tolist() == (blocks.sum(0) if op == "add" else blocks.amax(0).clamp(min=0)).tolist()
    assert not out[3].any()


@triton.jit
def waiting_kernel(out_ptr, PTX: tl.constexpr):
    tl.extra.cuda.gdc_wait()
    lanes = tl.inline_asm_elementwise(PTX, "=r,r", [tl.arange(0, 4)], dtype=tl.int32, is_pure=False, pack=1)
    tl.store(out_ptr + tl.arange(0, 4), lanes)
    tl.extra.cuda.gdc_launch_dependents()


def test_assembly_that_only_waits_is_passed_over_and_no_other():
    out = torch.zeros(4, dtype=torch.int32)
    waiting_kernel[(1,)](out, "cp.async.bulk.wait_group 0; fence.proxy.async.global; mov.u32 $0, $1;")
    assert out.tolist() == [0, 1, 2, 3]
    with pytest.raises(Exception, match="inline_asm not supported"):
        waiting_kernel[(1,)](out, "fence.proxy.async.global; add.u32 $0, $1, 1;")
