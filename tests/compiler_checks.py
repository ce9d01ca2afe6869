"""Launches that are told to a compiler as JSON. test_compiler.py runs this in a process of its own."""

import json

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.worker.adapters import compiler, launches, roles

roles.assume("compiler", 90, has_gpu=False)


@triton.jit
def copy_kernel(source, targets):
    place = [0] * len(source.block_shape)
    targets[0].store(place, source.load(place))


def reshape(arguments):
    arguments["source"].block_shape = [arguments["ROWS"], 32]
    arguments["target"].block_shape[0] = arguments["ROWS"]


@triton.autotune([triton.Config({"ROWS": rows}, pre_hook=reshape) for rows in (8, 16)], key=[])
@triton.jit
def tuned_kernel(source, target, ROWS: tl.constexpr):
    target.store([ROWS, 0], source.load([ROWS, 0]))


@triton.jit
def scatter_kernel(source, target, places_ptr, SCATTER: tl.constexpr):
    target.store([tl.load(places_ptr) if SCATTER else 0, 0], source.load([0, 0]))


def told(function, *args, **kwargs):
    order = compiler.order(function, args, kwargs)
    assert order is not None
    return compiler.fulfil(json.loads(json.dumps(order)))


@pytest.mark.parametrize(
    ("dtype", "block", "padding"),
    [
        (torch.float32, [32], "nan"),
        (torch.bfloat16, (8, 64), "zero"),
        (torch.float8_e4m3fn, [2, 8, 32], "zero"),
        (torch.uint8, [1, 1, 1, 4, 16], "zero"),
    ],
)
def test_a_descriptor_gets_the_binary_that_its_launch_looks_for(dtype, block, padding):
    x = torch.empty([3 * size for size in block], dtype=dtype)[1:] if block[1:] else torch.empty(99, dtype=dtype)
    source = TensorDescriptor.from_tensor(x, block, padding)
    theirs = told(copy_kernel, source, targets=(source,))
    copy_kernel.device_caches.clear()
    assert compiler.compile_launch(copy_kernel, (source,), {"targets": (source,)}).hash == theirs.hash


def test_each_config_keeps_the_block_that_its_hook_gave():
    source, target = (TensorDescriptor.from_tensor(torch.empty(64, 32), [1, 32]) for _ in range(2))
    with launches.Watch(lambda file: None, {}, every_config=True, skip=True, keep_arguments=True) as watch:
        tuned_kernel[(1,)](source, target=target)
    signatures = [told(each.function, *each.args, **each.kwargs).src.signature for each in watch.seen]
    blocks = [[each[name].replace(" ", "") for name in ("source", "target")] for each in signatures]
    assert blocks == [[f"tensordesc<fp32[{rows},32]>"] * 2 for rows in (8, 16)]


@pytest.mark.parametrize("scatter", [True, False])
def test_a_store_is_indirect_by_its_place_and_not_by_its_data(scatter):
    x = torch.empty(8, 32, dtype=torch.int32)
    descriptor = TensorDescriptor.from_tensor(x, [8, 32])
    assert compiler.facts(told(scatter_kernel, descriptor, descriptor, x, scatter), 0).indirect == scatter
