"""Times a problem's versions side by side in a process of its own, with none of KernelOPT's timing."""

import contextlib
import functools
import json
import statistics
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._inductor.runtime.benchmarking import benchmarker

from benchmarks.compare import load_file, time_in_turns
from kernelopt.worker.lease import lease, lease_file

DESCENT, OWN_LAYOUT, GRAPHS = (
    {"coordinate_descent_tuning": True},
    {"layout_optimization": False},
    {"triton.cudagraphs": True},
)
SETTINGS: dict[str, dict[str, Any]] = {
    "max-autotune": {"mode": "max-autotune"},
    "descent": {"options": DESCENT},
    "graphs": {"options": GRAPHS},
    "own layout": {"options": OWN_LAYOUT},
    "own layout, descent": {"options": OWN_LAYOUT | DESCENT},
    "own layout, descent, graphs": {"options": OWN_LAYOUT | DESCENT | GRAPHS},
}
GRAPHS_UP_TO_MS = 20.0  # above it they only copy the inputs
AGREEMENT = 0.02
LEAST_CALLS, TIMING_MS = 5, 30.0


def our_turn() -> contextlib.AbstractContextManager[None]:
    return lease(lease_file(str(torch.cuda.get_device_properties(0).uuid)), lambda: None)


def _in_turns(benchmark: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with our_turn():
        return benchmark(*args, **kwargs)


def _latency_ms(call: Callable[[], Any]) -> float:
    """Each call finds the GPU idle. In do_bench, clearing the cache would hide much of a small model's host time."""
    cache, times = torch.empty(1 << 26, dtype=torch.int32, device="cuda"), list[float]()
    while len(times) < LEAST_CALLS or sum(times) < TIMING_MS:
        start, stop = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        cache.zero_()
        torch.cuda.synchronize()
        start.record()
        call()
        stop.record()
        torch.cuda.synchronize()
        times.append(start.elapsed_time(stop))
    return statistics.median(times)


def _timed(versions: dict[str, Any], inputs: list[Any]) -> dict[str, float]:
    def call(version: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        return version(*inputs)

    with our_turn():
        return time_in_turns(
            {name: functools.partial(call, version) for name, version in versions.items()}, _latency_ms
        )


def comparators(model: torch.nn.Module, inputs: list[Any]) -> dict[str, Any]:
    """Several problems may compile at once, so Inductor's autotuners take turns on the GPU too."""
    vars(benchmarker)["benchmark_gpu"] = functools.partial(_in_turns, benchmarker.benchmark_gpu)
    torch._dynamo.config.recompile_limit *= len(SETTINGS)
    convolves = any("Conv" in type(each).__name__ for each in model.modules())
    default, ratios, failures = torch.compile(model), {}, {}
    default(*inputs)
    times = _timed({"eager": model, "default": default}, inputs)
    for name, how in SETTINGS.items():
        if ("layout" in name and not convolves) or ("graphs" in name and times["default"] > GRAPHS_UP_TO_MS):
            continue
        try:
            version = torch.compile(model, **how)
            for _ in range(3):
                version(*inputs)
            pair = _timed({"default": default, name: version}, inputs)
            ratios[name] = pair["default"] / pair[name]
        except RuntimeError as error:
            failures[name] = str(error).partition("\n")[0][:200]
    return {
        "default_ms": times["default"],
        "speedups": {"eager": times["default"] / times["eager"], **ratios},
        "failures": failures,
    }


def ours(model: torch.nn.Module, inputs: list[Any], export: Path) -> dict[str, Any]:
    warnings.filterwarnings("error", "KernelOPT falls back")
    versions = {"default": torch.compile(model), "ours": load_file(export).optimize(model)}
    samples = []
    for version in versions.values():
        for _ in range(3):
            torch.manual_seed(0)
            sample = torch.utils._pytree.tree_leaves(version(*inputs))[0].flatten()[: 1 << 24].double()
        samples.append(sample)
    if not (samples[1] - samples[0]).norm() <= AGREEMENT * samples[0].norm():
        raise RuntimeError("the export does not agree with torch.compile")
    times = _timed(versions, inputs)
    return {"default_ms": times["default"], "speedup": times["default"] / times["ours"]}


def main(problem: Path, export: Path | None = None) -> None:
    module = load_file(problem)
    with torch.device("cuda"):
        model, inputs = module.Model(*module.get_init_inputs()).eval(), module.get_inputs()
    with torch.no_grad():
        print(json.dumps(ours(model, inputs, export) if export else comparators(model, inputs)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
