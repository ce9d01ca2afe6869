"""Gate 4 many times over: on a kernel against itself, and against a baseline that does a tenth more work."""

import functools
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kernelopt.gates.performance import judge_performance
from kernelopt.jobs.kinds import RunRace, TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target

TRIES = 100
# The programs past the last block do the first blocks again, which have left the L2 by then.
KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def double_kernel(x_ptr, out_ptr, blocks, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * 2)


def double(x):
    out, blocks = torch.empty_like(x), x.numel() // 1024
    double_kernel[(blocks * {percent} // 100,)](x, out, blocks, BLOCK=1024)
    return out


def get_inputs():
    return [torch.randn(2**{power})]
"""


def _race(percent: int, tries: int, power: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "double.py")
        path.write_text(KERNEL.format(percent=percent, power=power), "utf-8")
        target = load_target(Request(path), Settings(path.parent))
    job = RunRace(target.subject, Edit(target.stitch(KERNEL.format(percent=100, power=power))))
    with Worker.local(sys.executable, target.blobs, Control()) as worker:
        profile = worker.run(TakeProfile(target.subject))
        found = [judge_performance(worker.run(job), None) for _ in range(tries)]
    speedups = [speed.speedup for _, speed in found if speed]
    return {
        "gpu": profile.machine.gpu,
        "baseline_ms": profile.time_ms,
        "tries": tries,
        "passed": sum(finding.status == "passed" for finding, _ in found),
        "speedup": {"least": min(speedups), "median": statistics.median(speedups), "most": max(speedups)},
        "otherwise": [finding.detail for finding, _ in found if (finding.status == "passed") != (percent > 100)],
    }


def races(percent: int, powers: tuple[int, ...]) -> dict[str, Any]:
    """One worker for each size, all at once, so that each has the others' start-ups for noise."""
    with ThreadPoolExecutor(len(powers)) as threads:
        sizes = list(threads.map(functools.partial(_race, percent, TRIES // len(powers)), powers))
    return {name: sum(size[name] for size in sizes) for name in ("tries", "passed")} | {"sizes": sizes}
