"""Lets Helion tune a kernel in its own way, then times the three versions with none of KernelOPT's code."""

import contextlib
import functools
import math
import sys
import time
from pathlib import Path
from typing import Any

import torch
from helion.exc import NoConfigFound

from benchmarks.compare import load_file, time_in_turns
from benchmarks.result_file import save

QUICK_COMPILING_S = 8  # for one config, as KernelOPT allows. Helion would wait for 60


def compare(source: Path, ours: Path, seconds: float, effort: str) -> dict[str, Any]:
    module, name = load_file(source), source.stem
    with torch.device("cuda"):
        inputs = module.get_inputs()
    default, tuned, pinned = (getattr(load_file(path), name) for path in (source, source, ours))
    # The kernel under a pin is the one for other calls. None of them may start a search of its own.
    for kernel in (default, pinned):
        kernel.settings.autotune_effort = "none"
    tuned.settings.autotune_budget_seconds, tuned.settings.autotune_progress_bar = math.ceil(seconds), False
    if effort == "quick":
        tuned.settings.autotune_effort, tuned.settings.autotune_compile_timeout = effort, QUICK_COMPILING_S
    entries, config, began = {"default": default, "kernelopt": pinned}, None, time.monotonic()
    with contextlib.suppress(NoConfigFound):  # if its time ran out before it had timed one
        config = str(tuned.autotune(inputs))
        entries["helion"] = tuned
    took = time.monotonic() - began
    expected = _outputs(default(*inputs))
    for version, entry in entries.items():
        for old, new in zip(expected, _outputs(entry(*inputs)), strict=True):
            if not (new - old).norm() < 0.02 * old.norm():
                raise RuntimeError(f"the version '{version}' of {name} does not agree with the default")
    times = time_in_turns({version: functools.partial(entry, *inputs) for version, entry in entries.items()})
    return {"ms": times, "helion": {"seconds": round(took, 1), "config": config, "effort": effort}}


def _outputs(result: Any) -> list[torch.Tensor]:
    return [each.float() for each in (result if isinstance(result, tuple) else [result])]


if __name__ == "__main__":  # Helion's benchmarking process imports this module again
    save(Path(sys.argv[5]), compare(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), sys.argv[4]))
