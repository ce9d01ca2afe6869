"""Times a problem's versions side by side in a process of its own, with none of KernelOPT's timing."""

import argparse
import functools
import json
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._inductor.runtime.benchmarking import benchmarker

from benchmarks.compare import load_file, time_in_turns
from benchmarks.deadline import Deadline, Interrupted
from benchmarks.turns import our_turn

DESCENT, GRAPHS = {"coordinate_descent_tuning": True}, {"triton.cudagraphs": True}
DESCENTS = {"descent": DESCENT, "descent, graphs": DESCENT | GRAPHS}
LAYOUTS = {"own layout": {"layout_optimization": False}, "channels-last layout": {"force_layout_optimization": True}}
# The quick ones come first, since a descent may take all the time that there is.
SETTINGS: dict[str, dict[str, Any]] = {
    "graphs": {"options": GRAPHS},
    **{name: {"options": layout} for name, layout in LAYOUTS.items()},
    "max-autotune": {"mode": "max-autotune"},
    "max-autotune, not replayed": {"mode": "max-autotune-no-cudagraphs"},
    **{name: {"options": descent} for name, descent in DESCENTS.items()},
    **{
        f"{first}, {second}": {"options": layout | descent}
        for first, layout in LAYOUTS.items()
        for second, descent in DESCENTS.items()
    },
}
GRAPHS_UP_TO_MS = 20.0  # above it they only copy the inputs
LEADERS = 2
AGREEMENT = 0.02
LEAST_CALLS, TIMING_MS = 5, 30.0


def convolves_in_2d(model: torch.nn.Module, inputs: list[Any]) -> bool:
    """Inductor chooses no layout for other convolutions."""
    names = set[str]()

    class Listing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            names.add(getattr(func, "__name__", ""))
            return func(*args, **(kwargs or {}))

    with Listing():
        model(*inputs)
    return bool(names & {"conv2d", "conv_transpose2d", "convolution"})


def _in_turns(benchmark: Callable[..., Any], call: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
    call()  # a template of max-autotune's compiles in its first call, for which other problems need not wait
    with our_turn():
        return benchmark(call, *args, **kwargs)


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


def _call(version: Any, inputs: list[Any]) -> Any:
    torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    return version(*inputs)


def _timed(versions: dict[str, Any], inputs: list[Any]) -> dict[str, float]:
    with our_turn():
        return time_in_turns(
            {name: functools.partial(_call, each, inputs) for name, each in versions.items()}, _latency_ms
        )


def _screened(version: Any, inputs: list[Any]) -> float:
    """The first call compiles, for which other problems need not wait."""
    _call(version, inputs)
    with our_turn():
        for _ in range(2):
            _call(version, inputs)
        return _latency_ms(functools.partial(_call, version, inputs))


def comparators(model: torch.nn.Module, inputs: list[Any], seconds: float) -> dict[str, Any]:
    """The settings that look best are timed anew, since the least of many timings would flatter them."""
    deadline = Deadline(time.monotonic() + seconds)
    torch._dynamo.config.recompile_limit *= len(SETTINGS)
    with our_turn():
        has_layouts = convolves_in_2d(model, inputs)
        torch.cuda.synchronize()
    versions: dict[str, Any] = {"eager": model, "default": torch.compile(model)}
    default_ms, screened, failures = _screened(versions["default"], inputs), dict[str, float](), {}
    for name, how in SETTINGS.items():
        if ("layout" in name and not has_layouts) or ("graphs" in name and default_ms > GRAPHS_UP_TO_MS):
            continue
        try:
            with deadline.interrupting():
                versions[name] = torch.compile(model, **how)
                screened[name] = _screened(versions[name], inputs)
        except Interrupted:
            failures[name] = f"not compiled within the problem's {seconds:.0f} s"
        except RuntimeError as error:
            failures[name] = str(error).partition("\n")[0][:200]
    chosen = [
        "eager",
        "default",
        *{"max-autotune"} & set(screened),
        *sorted(screened, key=screened.__getitem__)[:LEADERS],
    ]
    times = _timed({name: versions[name] for name in chosen}, inputs)
    default_ms = times.pop("default")
    speedups = {name: default_ms / time_ms for name, time_ms in times.items()}
    return {"default_ms": default_ms, "speedups": speedups, "screened_ms": screened, "failures": failures}


def ours(model: torch.nn.Module, inputs: list[Any], export: Path) -> dict[str, Any]:
    warnings.filterwarnings("error", "KernelOPT falls back")
    versions = {"default": torch.compile(model), "ours": load_file(export).optimize(model)}
    samples = []
    for version in versions.values():
        version(*inputs)
        with our_turn():
            for _ in range(2):
                torch.manual_seed(0)
                sample = torch.utils._pytree.tree_leaves(version(*inputs))[0].flatten()[: 1 << 24].double()
            torch.cuda.synchronize()
        samples.append(sample)
    if not (samples[1] - samples[0]).norm() <= AGREEMENT * samples[0].norm():
        raise RuntimeError("the export does not agree with torch.compile")
    times = _timed(versions, inputs)
    return {"default_ms": times["default"], "speedup": times["default"] / times["ours"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernelbench.timing", description=__doc__)
    parser.add_argument("problem", type=Path)
    parser.add_argument("export", type=Path, nargs="?", help="to time in place of Inductor's settings")
    parser.add_argument("--seconds", type=float, default=3600, help="for compiling those settings")
    args = parser.parse_args()
    # Several problems may compile at once, so Inductor's autotuners take turns on the GPU too.
    vars(benchmarker)["benchmark_gpu"] = functools.partial(_in_turns, benchmarker.benchmark_gpu)
    module = load_file(args.problem)
    model = module.Model(*module.get_init_inputs()).eval()  # on the host, as KernelBench's own harness makes it
    with our_turn(), torch.device("cuda"):
        model, inputs = model.cuda(), module.get_inputs()
        torch.cuda.synchronize()
    with torch.no_grad():
        found = ours(model, inputs, args.export) if args.export else comparators(model, inputs, args.seconds)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
