"""What the judge learns of the baseline before it looks at any candidate."""

import concurrent.futures
import dataclasses
from dataclasses import dataclass
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.pins import Pins, joined
from kernelopt.jobs.records import Edit, Launch, pins_of
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import same_memory, storage_id, tensors_in
from kernelopt.worker.timer import LONGEST_HEAD_START_MS

BLOCK_MS = 8.0  # of GPU time in one block of timed calls
FLUSH_MS = 0.1
ENQUEUE_MS = 0.08  # the host's cost of a flush and two events
IDLE_MS = 20.0  # before one block, unless three calls need more
SLOWER_HOST = 1.25  # in another process, or beside compilers


@dataclass(frozen=True)
class Pace:
    """How one call of the workload is timed, the same for the baseline and for every candidate."""

    repeats: int
    head_start_ms: float
    overwritten: list[int]  # the input storages to restore before each call


@dataclass(frozen=True)
class Known:
    inputs: Inputs
    bytes_moved: int
    pace: Pace
    kernel_ms: float
    launcher_ms: float


def blame(session: Session, error: Fault, inputs: Inputs) -> KernelOptError:
    if error.kind in NOT_ITS_FAULT:
        return KernelOptError(f"the baseline was not run, as {NOT_ITS_FAULT[error.kind]}: {error}")
    where = "" if session.gpu else ", run on CPU tensors since there is no GPU"
    return KernelOptError(f"the baseline fails on its own workload ({inputs}){where}: {error}")


def time_block(
    session: Session, runner: Runner, edit: Edit, inputs: Inputs, pace: Pace, pinned: bool
) -> tuple[float, float]:
    """The kernel time and the launcher time of a call, in ms."""
    session.settle()
    with session.leased():
        session.stage(runner, inputs)
        kernel_ms, launcher_ms = map(float, runner.ask("time", edit=edit, pinned=pinned, **vars(pace)))
    if not kernel_ms > 0:
        raise Fault(f"its runner reported a time of {kernel_ms} ms")
    return kernel_ms, launcher_ms


def autotune(session: Session, runner: Runner, edit: Edit, inputs: Inputs) -> list[Launch]:
    """Compiles all that the edit needs side by side, then lets its autotuners choose. Needs a GPU."""
    concurrent.futures.wait(session.trace(runner, edit, inputs, every_config=True).builds)
    return session.call(runner, edit, inputs, poison=None, autotune=True)


def baseline_launches(session: Session) -> list[Launch]:
    """Of the whole workload, with their binaries."""

    def find() -> list[Launch]:
        traces = [session.trace(session.bench_runner, session.baseline, inputs) for inputs in session.calls]
        return [launch for trace in traces for launch in trace.compiled()]

    return session.once("launches", find)


def has_kernels(session: Session) -> bool:
    """False for a baseline in plain PyTorch."""
    return bool(baseline_launches(session))


def study(session: Session) -> list[Known]:
    """Runs and times the baseline on each call of the workload, once a session. Needs a GPU."""
    chosen: list[Pins] = []
    return session.once("known", lambda: [_study_call(session, inputs, chosen) for inputs in session.calls])


def _study_call(session: Session, inputs: Inputs, chosen: list[Pins]) -> Known:
    runner = session.baseline_runner
    try:
        chosen.append(pins_of(autotune(session, runner, Edit(), inputs)))
        session.baseline = Edit(pins=joined(chosen))
        with session.leased():
            expected = session.observe(runner, Edit(), inputs, autotune=True)
            pace = Pace(3, 1.0, _overwritten(inputs, expected))
            moved = _bytes_moved(expected) + sum(inputs.packed.sizes[index] for index in pace.overwritten)
            del expected
            kernel_ms, launcher_ms = time_block(session, runner, Edit(), inputs, pace, pinned=False)
            pace = pace_for(kernel_ms, launcher_ms, pace.overwritten)
            longer = dataclasses.replace(pace, repeats=3 * pace.repeats, head_start_ms=3 * pace.head_start_ms)
            return Known(inputs, moved, pace, *time_block(session, runner, Edit(), inputs, longer, pinned=False))
    except Fault as error:
        raise blame(session, error, inputs) from error


def pace_for(kernel_ms: float, launcher_ms: float, overwritten: list[int]) -> Pace:
    """If the GPU caught up with the host, the events would time Python. So a slow launcher gets fewer calls."""
    lag_ms = max(SLOWER_HOST * launcher_ms + ENQUEUE_MS - kernel_ms / 4 - FLUSH_MS, 0.0)
    repeats = min(max(round(min(BLOCK_MS / (kernel_ms + FLUSH_MS), IDLE_MS / (lag_ms or FLUSH_MS))), 3), 25)
    return Pace(repeats, min(1.0 + repeats * lag_ms, LONGEST_HEAD_START_MS), overwritten)


def _overwritten(inputs: Inputs, observed: dict[str, Any]) -> list[int]:
    order = [storage_id(storage) for storage in inputs.packed.storages]
    pairs = zip(tensors_in(inputs.arguments), tensors_in(observed["inputs"]), strict=True)
    return sorted({order.index(storage_id(old)) for old, new in pairs if not same_memory(old, new)})


def _bytes_moved(observed: dict[str, Any]) -> int:
    """Each input read once and each output written once."""
    by_storage: dict[int, int] = {}
    for tensor in {(each.data_ptr(), each.shape, each.stride()): each for each in tensors_in(observed)}.values():
        total = by_storage.get(storage_id(tensor), 0) + tensor.nbytes
        by_storage[storage_id(tensor)] = min(total, tensor.untyped_storage().nbytes())
    return sum(by_storage.values())
