"""What the judge and its runners need of Inductor's and Dynamo's private interfaces, beside an export's runtime."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton

from kernelopt.jobs.model import Config

LIBRARY = "torch._inductor.compile_fx"  # which takes seconds to import


def use_cache(folder: Path) -> None:
    """Configs that the user's own runs have left in Inductor's cache would make the baseline another."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
    os.environ.setdefault("TRITON_CACHE_DIR", triton.knobs.cache.dir)  # or Inductor would move that too


def compile_alone() -> None:
    """Where the cache has it all, a pool of compilers would only keep the cores busy as it starts."""
    import torch._inductor.config

    torch._inductor.config.compile_threads = 1


def allow_compilations(versions: int) -> None:
    """Of one model in one process, where each would otherwise take from the others' share."""
    import torch._dynamo

    torch._dynamo.config.recompile_limit *= versions


def chosen_config(autotuner: Any) -> Config | None:
    """Of a generated kernel that has run."""
    launchers = getattr(autotuner, "launchers", [])
    return _plain(launchers[0].config) if len(launchers) == 1 else None


def registers_and_spills(autotuner: Any) -> tuple[int | None, int | None]:
    """The second is in bytes."""
    launcher = next(iter(getattr(autotuner, "launchers", ())), None)
    spilled_words = getattr(launcher, "n_spills", None)
    return getattr(launcher, "n_regs", None), spilled_words and 4 * spilled_words


def _plain(config: Any) -> Config:
    return {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}


class CoordinateDescent:
    def __init__(self, sizes: dict[str, int]) -> None:
        from torch._inductor.runtime.coordinate_descent_tuner import CoordescTuner

        hints = {axis: 1 << (size - 1).bit_length() for axis, size in sizes.items()}
        make: Any = CoordescTuner
        self._tuner = make(size_hints=hints, inductor_meta={"warp_size": 32, "max_threads_per_block": 1024})

    def allows(self, name: str, value: int) -> bool:
        """Inductor leaves out the masks that no block within its limits needs."""
        return value > 0 and not self._tuner.value_too_large(name, value)

    def run(self, time: Callable[[Config], float], start: Config) -> Config:
        blocks = {name: value for name, value in start.items() if not name.startswith("num_")}
        config = triton.Config(blocks, num_warps=start["num_warps"], num_stages=start["num_stages"])
        return _plain(self._tuner.autotune(lambda each: time(_plain(each)), config))
