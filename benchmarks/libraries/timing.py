"""Prints the time of a layer's kernels, forward and backward, by torch.profiler and none of KernelOPT's timing."""

import importlib
import statistics
import sys

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.libraries.usage import Use
from benchmarks.turns import our_turn

WARM_UPS, CALLS = 2, 15


def kernels_ms(use: Use) -> float:
    inputs = [each.detach().clone().requires_grad_(each.requires_grad) for each in use.inputs]
    gradient = torch.randn_like(use.library(*(each.clone() for each in inputs)))
    torch.empty(1 << 28, dtype=torch.uint8, device="cuda").zero_()  # so that L2 holds none of them
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        torch.autograd.grad(use.library(*inputs), [each for each in inputs if each.requires_grad], gradient)
        torch.cuda.synchronize()
    return float(sum(each.self_device_time_total for each in profiler.key_averages())) / 1e3


if __name__ == "__main__":
    make = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    with our_turn():  # others import meanwhile
        use = make(False)
        print(statistics.median([kernels_ms(use) for _ in range(WARM_UPS + CALLS)][WARM_UPS:]))
