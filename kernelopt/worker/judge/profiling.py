"""Profiles the baseline or a candidate: its launches, its time, and the floor that the card sets."""

import contextlib
import functools
from dataclasses import replace

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode
from kernelopt.jobs.model import PLAUSIBLE_SHARE
from kernelopt.jobs.records import CallProfile, Edit, Inspection, Launch, Profile, pins_of
from kernelopt.worker.judge.baseline import Known, autotune, blame, study, time_block
from kernelopt.worker.judge.configs import untouched_kernels, usable_launches
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.rulings import is_to_blame
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault, Runner
from kernelopt.worker.judge.screening import require_roughly_right
from kernelopt.worker.judge.session import Session
from kernelopt.worker.timer import time_calls

COPY_BYTES = 512 << 20
MATMUL_SIZE = 8192
MATMUL_TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "tf32": torch.float32, "f32": torch.float32}


def take_profile(session: Session) -> Profile:
    def find() -> Profile:
        found = _profile_baseline(session)
        calls = (replace(call, weight=session.subject.weight(number)) for number, call in enumerate(found.calls))
        return replace(found, calls=tuple(calls))

    return session.once("profile", find)


def profile_edit(session: Session, edit: Edit) -> Profile:
    """A fault is raised: it is the job's answer."""
    baseline, calls = take_profile(session), []
    with session.fresh_tracer() as runner:
        for number, (inputs, call) in enumerate(zip(session.calls, baseline.calls, strict=True)):
            if not session.gpu:
                calls.append(replace(call, launches=tuple(session.trace(runner, edit, inputs).compiled())))
                continue
            known, pinned = study(session)[number], Edit(edit.files, pins_of(autotune(session, runner, edit, inputs)))
            with session.leased():
                require_roughly_right(session, runner, pinned, known)
                kernel_ms, launcher_ms = time_block(session, runner, pinned, inputs, known.pace, pinned=True)
                launches = _timed_launches(session, runner, pinned, known)
            calls.append(replace(call, launches=launches, time_ms=kernel_ms, launcher_ms=launcher_ms))
    return replace(baseline, calls=tuple(calls))


def _profile_baseline(session: Session) -> Profile:
    machine = session.host.machine
    if not session.gpu:
        return Profile(machine, tuple(_compile_only(session, inputs) for inputs in session.calls))
    known = study(session)
    launches = [_timed_launches(session, session.baseline_runner, session.baseline, call) for call in known]
    dots = sorted({dot for each in launches for launch in each if launch.binary for dot in launch.binary.dots})
    flops = [_count_flops(session, call) if dots else None for call in known]
    with session.leased():
        copy_rate = copy_gb_per_s()
        rates = [_matmul_tflops(dot) for dot in dots if dot in MATMUL_TYPES]
    matmul_rate = max(rates, default=None)
    calls = [_against_floor(*facts, copy_rate, matmul_rate) for facts in zip(known, launches, flops, strict=True)]
    return Profile(machine, tuple(calls), copy_rate, matmul_rate)


def inspect(session: Session, edit: Edit) -> Inspection:
    """Every launch that the edit could make on the workload, with each config of an autotuner that it touches."""
    try:
        with session.fresh_tracer() if edit.files else contextlib.nullcontext(session.bench_runner) as runner:
            untouched = untouched_kernels(session, runner, edit)
            traces = [session.trace(runner, edit, each, True, untouched=untouched) for each in session.calls]
            runner.ask("effects")  # a restrained runner objects here to what has been patched
        launches = tuple(launch for trace in traces for launch in usable_launches(trace))
    except Fault as error:
        if not is_to_blame(session, session.calls[0], error):
            raise KernelOptError(f"{NOT_ITS_FAULT[error.kind]}: {error}") from error
        return Inspection(error=str(error), path=error.path, line=error.line)
    for reason in filter(None, (trace.cut_short for trace in traces)):
        raise KernelOptError(f"without a GPU the launcher cannot be followed past a use of a kernel's result: {reason}")
    names = {name for trace in traces for name in trace.torch_calls}
    calls = {name: sum(trace.torch_calls.get(name, 0) for trace in traces) for name in names}
    disorder = next(filter(None, (trace.disorder for trace in traces)), None)
    return Inspection(launches, calls, disorder=disorder, untouched=untouched)


def _compile_only(session: Session, inputs: Inputs) -> CallProfile:
    try:
        return CallProfile(str(inputs), tuple(session.trace(session.bench_runner, Edit(), inputs).compiled()))
    except Fault as error:
        raise blame(session, error, inputs) from error


def _timed_launches(session: Session, runner: Runner, edit: Edit, known: Known) -> tuple[Launch, ...]:
    with session.leased():
        session.stage(runner, known.inputs)
        return tuple(decode(Launch, launch) for launch in runner.ask("time_launches", edit=edit, repeats=5))


def _count_flops(session: Session, known: Known) -> int | None:
    """The operations that the baseline's tl.dot calls perform, padding and masked-out tiles included."""
    if not session.subject.counting:
        return None
    runner, edit = session.baseline_runner, Edit(session.subject.counting, session.baseline.pins)
    try:
        with session.leased():
            session.stage(runner, known.inputs)
            return int(runner.ask("count_flops", edit=edit)) or None
    except Fault:
        return None


def _against_floor(
    known: Known, launches: tuple[Launch, ...], flops: int | None, copy_rate: float, matmul_rate: float | None
) -> CallProfile:
    moved = known.bytes_moved
    memory_ms = moved / copy_rate / 1e6
    compute_ms = flops / matmul_rate / 1e9 if flops and matmul_rate else 0.0
    floor_ms = max(memory_ms, compute_ms)
    uncounted = not compute_ms and any(launch.binary and launch.binary.dots for launch in launches)
    usable = not uncounted and floor_ms <= PLAUSIBLE_SHARE * known.kernel_ms
    return CallProfile(
        str(known.inputs),
        launches,
        known.kernel_ms,
        known.launcher_ms,
        moved,
        flops,
        floor_ms if usable else None,
        ("compute" if compute_ms > memory_ms else "memory") if usable else None,
    )


def copy_gb_per_s() -> float:
    source = torch.randn(COPY_BYTES // 4, device="cuda")
    copy = functools.partial(torch.empty_like(source).copy_, source)
    return 2 * COPY_BYTES / min(time_calls(copy, 9, 1.0).kernel_ms for _ in range(3)) / 1e6


@functools.cache
def _matmul_tflops(precision: str) -> float:
    a, b = torch.randn(2, MATMUL_SIZE, MATMUL_SIZE, device="cuda", dtype=MATMUL_TYPES[precision])
    allowed = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    try:
        return 2 * MATMUL_SIZE**3 / min(time_calls(lambda: a @ b, 5, 1.0).kernel_ms for _ in range(2)) / 1e9
    finally:
        torch.backends.cuda.matmul.allow_tf32 = allowed
