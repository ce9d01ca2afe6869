"""Times GPU work with a cold L2."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.worker.adapters import cuda

FLUSH_BYTES = 256 << 20
LONGEST_HEAD_START_MS = 100.0


@dataclass(frozen=True)
class Timing:
    kernel_ms: float
    launcher_ms: float
    output: Any


@functools.cache
def _flush_buffer() -> torch.Tensor:
    return torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")


def flush_l2() -> None:
    """By writing, as triton.testing.do_bench does.

    The call then pays for writing back the dirty lines that it finds, in place of those that it leaves behind.
    After a flush by reading it would pay for neither, and look up to 6% faster than the memory allows.
    """
    _flush_buffer().zero_()


def stamp() -> Any:
    event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    event.record()
    return event


def time_calls(
    call: Callable[[], Any],
    repeats: int,
    head_start_ms: float,
    restore: Callable[[], None] = lambda: None,
    apart: bool = False,
) -> Timing:
    """Medians over `repeats` calls.

    The GPU first idles for `head_start_ms`, so that the host is ahead of it and a busy CPU stays out of the events.
    Calls that are `apart` each find the GPU idle, so the flush hides none of the host's time.
    """
    spans, launcher_ms, output = [], [], None
    cuda.idle(head_start_ms)
    for _ in range(repeats):
        output = None
        restore()
        flush_l2()
        if apart:
            torch.cuda.synchronize()
        start, began = stamp(), time.perf_counter()
        output = call()
        launcher_ms.append((time.perf_counter() - began) * 1e3)
        spans.append((start, stamp()))
    torch.cuda.synchronize()
    kernel_ms = statistics.median(start.elapsed_time(stop) for start, stop in spans)
    return Timing(kernel_ms, statistics.median(launcher_ms), output)
