"""Times the versions of one kernel side by side, with triton.testing.do_bench and none of KernelOPT's own code."""

import concurrent.futures
import functools
import importlib
import importlib.util
import itertools
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import triton
import triton.testing

from benchmarks.items import Item

ROUNDS = 7
REST_S = 0.05
OPTIONS = ("num_warps", "num_stages")
Call = Callable[[], Any]
_serial = itertools.count()


def do_bench(call: Call) -> float:
    return float(triton.testing.do_bench(call, warmup=10, rep=40, return_mode="median"))


def time_in_turns(calls: dict[str, Call], timer: Callable[[Call], float] = do_bench) -> dict[str, float]:
    """In shuffled order and after a rest: a card at its power limit slows whatever follows a hot kernel."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for round_ in range(ROUNDS):
        for name in random.Random(round_).sample(list(calls), len(calls)):
            time.sleep(REST_S)
            samples[name].append(timer(calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def load_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"benchmarked_{next(_serial)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_version(item: Item, source: Path) -> tuple[ModuleType, ModuleType, Callable[..., Any]]:
    """A private copy of the kernel's module from `source`, a workload module that calls it, and the entry."""
    kernels = load_file(source)
    if item.workload is None:
        return kernels, kernels, getattr(kernels, item.name)
    installed = importlib.import_module(item.module)
    sys.modules[item.module] = kernels
    try:
        workload = load_file(item.workload)
    finally:
        sys.modules[item.module] = installed
    return kernels, workload, workload.run


class _Autotuned:
    """Takes the kernel's place in its launcher, and leaves the grid's parameters to @triton.autotune."""

    def __init__(self, item: Item, kernel: Any) -> None:
        points = [dict(zip(item.space, values, strict=True)) for values in itertools.product(*item.space.values())]
        configs = [
            triton.Config(
                {name: value for name, value in point.items() if name not in OPTIONS},
                **{name: value for name, value in point.items() if name in OPTIONS},
            )
            for point in points
        ]
        self._item, self._compiled = item, False
        self.tuner = triton.autotune(configs, key=[])(kernel.fn if hasattr(kernel, "configs") else kernel)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            kwargs = {name: value for name, value in kwargs.items() if name not in (*self._item.space, *OPTIONS)}
            if not self._compiled:  # in threads, only to save the benchmark's time
                with concurrent.futures.ThreadPoolExecutor(16) as threads, triton.AsyncCompileMode(threads):
                    self.tuner.warmup(*args, grid=self._item.grid or grid, **kwargs)
                self._compiled = True
            return self.tuner[self._item.grid or grid](*args, **kwargs)

        return launch


@functools.cache
def ceilings() -> dict[str, float]:
    source = torch.randn(1 << 28, device="cuda", dtype=torch.bfloat16)
    target, square = torch.empty_like(source), source[: 8192 * 8192].view(8192, 8192)
    times = time_in_turns({"copy": lambda: target.copy_(source), "matmul": lambda: square @ square})
    return {
        "copy_gb_per_s": 2 * source.nbytes / times["copy"] / 1e6,
        "bf16_tflops": 2 * 8192**3 / times["matmul"] / 1e9,
    }


def compare(item: Item, optimized: Path) -> dict[str, Any]:
    _, workload, original = load_version(item, item.source)
    with torch.device("cuda"):
        inputs = workload.get_inputs()
    kernels, _, autotuned = load_version(item, item.source)
    grid = vars(kernels)[item.kernel] = _Autotuned(item, getattr(kernels, item.kernel))
    entries = {"original": original, "autotune": autotuned, "torch_compile": torch.compile(workload.reference)}
    if optimized.read_bytes() != item.source.read_bytes():
        entries["kernelopt"] = load_version(item, optimized)[2]

    expected = original(*inputs).float()
    errors = {
        name: float((entry(*inputs).float() - expected).norm() / expected.norm()) for name, entry in entries.items()
    }
    if not all(error < 0.02 for error in errors.values()):
        raise RuntimeError(f"the versions of {item.key} do not agree: {errors}")
    times = time_in_turns({name: functools.partial(entry, *inputs) for name, entry in entries.items()})
    moved = sum(value.nbytes for value in (*inputs, original(*inputs)) if isinstance(value, torch.Tensor))
    floors = (moved / ceilings()["copy_gb_per_s"] / 1e6, item.flops / ceilings()["bf16_tflops"] / 1e9)
    return {
        "ms": {"kernelopt": times["original"], **times, "floor": max(floors)},
        "bound": "compute" if floors[1] > floors[0] else "memory",
        "autotune_choice": str(grid.tuner.best_config).partition(", num_ctas")[0],
        "ceilings": ceilings(),
    }
