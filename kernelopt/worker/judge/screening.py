"""Ranks the tuner's candidates, which share one warm runner. Nothing found here is reported as a result.

Those that come from foreign code get a runner of their own, which holds nothing else and goes with the job.
"""

import contextlib
import dataclasses
import functools
import json
import math
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

from kernelopt.jobs.helion import has_forcings
from kernelopt.jobs.pins import OPTIONS, in_call
from kernelopt.jobs.records import Edit, Launch, Trial
from kernelopt.worker.judge.baseline import Known, baseline_launches, study, time_block
from kernelopt.worker.judge.pairs import roughly_equal
from kernelopt.worker.judge.runners import Fault, Runner, never
from kernelopt.worker.judge.session import Session, Trace

SCREEN_LIMIT_S = 20.0  # a candidate that takes this long to compile is not worth the wait
GUESS_LIMIT_S = 8.0  # the same for Helion's autotuner, whose random configs would keep the compilers from the rest
HOPELESS = 1.3  # times the best so far, in every call: not timed again, and not checked
FORCING_MS = 0.2  # of the host's, for a call with an imposed config. The GPU must not catch up with it
STRAGGLER_GRACE_S = 2.0
PLAYOFF_ROUNDS = 5
Times = tuple[float, ...]  # by call; none without a GPU


@dataclasses.dataclass
class _Bench:
    baseline_spills: int
    fingerprints: dict[str, Times]
    best: Times  # the least that each call has taken
    runner: Runner


class _Patience:
    """A batch does not wait long for its last compilations: those are nearly always of tiles that spill."""

    def __init__(self, count: int, cancelled: threading.Event) -> None:
        self._stragglers, self._left, self._cancelled = count // 5, count, cancelled
        self._began, self._deadline = time.monotonic(), math.inf

    def one_less(self) -> None:
        self._left -= 1
        if self._left == self._stragglers:
            now = time.monotonic()
            self._deadline = now + max((now - self._began) / 2, STRAGGLER_GRACE_S)

    def is_over(self) -> bool:
        return self._cancelled.is_set() or time.monotonic() > self._deadline


def screen(session: Session, edits: Sequence[Edit], foreign: Edit | None) -> Iterator[Trial]:
    if foreign is None:
        yield from _screen(session, _bench(session), edits)
        return
    with session.fresh_tracer() as runner:
        launches = [launch for call in session.calls for launch in session.trace(runner, foreign, call).compiled()]
        times = _time(session, runner, foreign, study(session)) if session.gpu else ()
        bench = _Bench(_spills(launches), {_fingerprint(launches): times}, times, runner)
        yield from _screen(session, bench, edits)


def _screen(session: Session, bench: _Bench, edits: Sequence[Edit]) -> Iterator[Trial]:
    cancelled = session.host.cancelled
    runner, patience = bench.runner, _Patience(len(edits), cancelled)
    waiting: dict[int, list[Trace]] = {}
    runner.abandon = cancelled.is_set
    runner.timeout_s = min(runner.timeout_s, SCREEN_LIMIT_S + sum(bench.best) / 10)
    limit_s = min(runner.timeout_s, GUESS_LIMIT_S) if all(has_forcings(edit.pins) for edit in edits) else None
    try:
        for index, edit in enumerate(edits):
            try:
                waiting[index] = [
                    session.trace(runner, edit, call, abandon=patience.is_over, limit_s=limit_s)
                    for call in session.calls
                ]
            except Fault as error:
                if cancelled.is_set():
                    return
                patience.one_less()
                yield Trial(index, "failed", str(error))
        for index in _as_compiled(waiting):
            trial = _try(session, bench, index, edits[index], waiting[index])
            if cancelled.is_set():
                return
            patience.one_less()
            yield trial
    finally:
        runner.abandon, runner.timeout_s = never, session.subject.timeout_s


def playoff(session: Session, edits: Sequence[Edit], foreign: bool) -> Iterator[Trial]:
    with session.fresh_runner() if foreign else contextlib.nullcontext(session.bench_runner) as runner:
        yield from _playoff(session, runner, edits)


def _playoff(session: Session, runner: Runner, edits: Sequence[Edit]) -> Iterator[Trial]:
    known = study(session)
    times: dict[int, list[Times]] = {index: [] for index in range(len(edits))}
    for round_ in range(PLAYOFF_ROUNDS):
        for index in sorted(times, reverse=round_ % 2 == 1):
            try:
                edit = session.baseline if edits[index] == Edit() else edits[index]
                times[index].append(_time(session, runner, edit, known))
            except Fault as error:
                del times[index]
                yield Trial(index, "failed", str(error))
    for index, samples in times.items():
        yield _timed(session, Trial(index, "timed"), tuple(map(statistics.median, zip(*samples, strict=True))))


def _bench(session: Session) -> _Bench:
    def set_up() -> _Bench:
        times = tuple(call.kernel_ms for call in study(session)) if session.gpu else ()
        session.prestart()
        launches = baseline_launches(session)
        return _Bench(_spills(launches), {_fingerprint(launches): times}, times, session.bench_runner)

    return session.once("bench", set_up)


def _as_compiled(waiting: dict[int, list[Trace]]) -> Iterator[int]:
    builds = {index: [build for trace in traces for build in trace.builds] for index, traces in waiting.items()}
    while builds:
        ready = [index for index, each in builds.items() if all(build.done() for build in each)]
        if not ready:
            wait([build for each in builds.values() for build in each if not build.done()], return_when=FIRST_COMPLETED)
        for index in ready:
            del builds[index]
            yield index


def _try(session: Session, bench: _Bench, index: int, edit: Edit, traces: list[Trace]) -> Trial:
    try:
        launches = [launch for trace in traces for launch in trace.compiled()]
        widths = {launch.kernel: launch.binary.load_bits for launch in launches if launch.binary}
        trial = Trial(index, "compiled", spill_bytes=_spills(launches), load_bits=widths)
        if reason := _pruned(traces, edit) or _unfit(launches, bench.baseline_spills):
            return dataclasses.replace(trial, status="dropped", detail=reason)
        fingerprint = _fingerprint(launches)
        if fingerprint in bench.fingerprints:
            return _timed(session, dataclasses.replace(trial, status="duplicate"), bench.fingerprints[fingerprint])
        bench.fingerprints[fingerprint] = ()
        if not session.gpu:
            return trial
        bench.fingerprints[fingerprint] = times = _rank(session, bench, edit)
        return _timed(session, dataclasses.replace(trial, status="timed"), times)
    except Fault as error:
        return Trial(index, "dropped" if error.kind == "abandoned" else "failed", str(error))


def _timed(session: Session, trial: Trial, times: Times) -> Trial:
    total_ms = sum(session.subject.weight(call) * time_ms for call, time_ms in enumerate(times))
    return dataclasses.replace(trial, time_ms=total_ms or None, call_ms=times)


def _pruned(traces: list[Trace], edit: Edit) -> str | None:
    """Pruning may depend on the shape, so it is enough that some launch takes the config."""
    used = {(launch.kernel, json.dumps(launch.config, sort_keys=True)) for each in traces for launch in each.launches}
    for call, trace in enumerate(traces):
        for kernel, config in in_call(edit.pins, call).items():
            launched = any(launch.kernel == kernel and not launch.helion for launch in trace.launches)
            if launched and (kernel, json.dumps(config, sort_keys=True)) not in used:
                return "the kernel's own pruning leaves this config out"
    return None


def _unfit(launches: list[Launch], baseline_spills: int) -> str | None:
    for launch in launches:
        if launch.binary and launch.binary.shared_bytes > launch.binary.shared_limit:
            return f"needs {launch.binary.shared_bytes} bytes of shared memory, of {launch.binary.shared_limit}"
    return f"spills {_spills(launches)} bytes" if _spills(launches) > baseline_spills else None


def _rank(session: Session, bench: _Bench, edit: Edit) -> Times:
    known = study(session)
    with session.leased():
        glance = [dataclasses.replace(call, pace=dataclasses.replace(call.pace, repeats=3)) for call in known]
        times = _time(session, bench.runner, edit, glance)
        if all(time_ms > HOPELESS * best_ms for time_ms, best_ms in zip(times, bench.best, strict=True)):
            return times
        for call in known:
            require_roughly_right(session, bench.runner, edit, call)
        times = _time(session, bench.runner, edit, known)
    bench.best = tuple(map(min, bench.best, times))
    return times


def require_roughly_right(session: Session, runner: Runner, edit: Edit, call: Known) -> None:
    """A candidate that skips work would be fastest, and would draw the search toward itself."""
    runner.staged = None  # an earlier candidate may have written over the runner's copy
    if not roughly_equal(_expected(session, call), session.observe(runner, edit, call.inputs)):
        raise Fault("its outputs differ from the baseline's")


def _expected(session: Session, call: Known) -> dict[str, Any]:
    find = functools.partial(session.observe, session.baseline_runner, session.baseline, call.inputs)
    return session.once(f"expected {call.inputs.recipe.call}", find)


def _time(session: Session, runner: Runner, edit: Edit, known: list[Known]) -> Times:
    lag_ms = FORCING_MS * has_forcings(edit.pins)
    paces = (dataclasses.replace(c.pace, head_start_ms=c.pace.head_start_ms + lag_ms * c.pace.repeats) for c in known)
    pairs = zip(known, paces, strict=True)
    return tuple(time_block(session, runner, edit, call.inputs, pace, pinned=True)[0] for call, pace in pairs)


def _spills(launches: list[Launch]) -> int:
    return max((launch.binary.spill_bytes for launch in launches if launch.binary), default=0)


def _fingerprint(launches: list[Launch]) -> str:
    """Equal for candidates that launch the same binaries in the same way."""
    return json.dumps(
        [
            [
                launch.binary.digest,
                launch.grid,
                [v for name, v in sorted(launch.arguments.items()) if name not in OPTIONS],
            ]
            for launch in launches
            if launch.binary
        ]
    )
