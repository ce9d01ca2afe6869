"""Times that rank a model's candidates: its plan's time, less what each region saves on its real tensors."""

import contextlib
import functools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Region
from kernelopt.jobs.codec import decode
from kernelopt.jobs.model import Capture
from kernelopt.jobs.records import CallProfile, Edit, Launch, Profile, Reading, Readings, Trial
from kernelopt.worker.judge import counting
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.pairs import roughly_equal
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.model.session import ModelSession, overwritten

TIMING_MS, PLAYOFF_MS, ROUNDS = 20.0, 25.0, 3


@dataclass
class _Timer:
    """Keeps the tensors of the last region, which is most often the next one too."""

    session: ModelSession
    runner: Runner
    _held: dict[tuple[str, str], Inputs] = field(default_factory=dict)

    def inputs(self, capture: Capture, region: Region) -> Inputs:
        if (key := (region.graph.key, region.name)) not in self._held:
            self._held.clear()
            self.session.release(self.runner)
            self._held[key] = self.session.inputs_of(capture.options, region, self.session.seed("capture"))
        return self._held[key]

    def trial(self, index: int, edit: Edit) -> Trial:
        export, capture, regions = self.session.export(edit)
        saved_ms = 0.0
        for region in regions:
            name = f"{region.graph.key} {region.name}"
            before = self.session.once(f"time {name}", functools.partial(self._baseline_ms, capture, region))
            key = f"time {name} {export.essence(region.name)}"
            saved_ms += region.count * (
                before - self.session.once(key, functools.partial(self._ms, capture, region, edit))
            )
        time_ms = capture.time_with(export.cuda_graphs, saved_ms)
        return Trial(
            index,
            "timed",
            time_ms=time_ms,
            call_ms=(time_ms,),
            kernels_gain=capture.time_with(export.cuda_graphs) / time_ms,
        )

    def _baseline_ms(self, capture: Capture, region: Region) -> float:
        runner = self.session.region_bench
        try:
            return self._time(runner, self.session.baseline_of(region), region, self.inputs(capture, region))
        finally:
            self.session.release(runner)

    def _ms(self, capture: Capture, region: Region, edit: Edit) -> float:
        inputs, session = self.inputs(capture, region), self.session
        time_ms = self._time(self.runner, edit, region, inputs)
        if self.runner is not session.region_bench:  # a block that has been halved may no longer hold its row
            with session.leased():
                actual = session.fetch(self.runner, inputs)["output"]
                session.stage(session.region_bench, inputs)
                session.region_bench.ask("call", edit=session.baseline_of(region))
                if not roughly_equal(session.fetch(session.region_bench, inputs)["output"], actual):
                    raise Fault(f"{region.name} gives other results than Inductor's kernels")
        return time_ms

    def _time(self, runner: Runner, edit: Edit, region: Region, inputs: Inputs) -> float:
        repeats = int(min(max(TIMING_MS * region.count / max(region.time_ms, 1e-3), 3), 20))
        how = {"head_start_ms": 0.5 + 0.2 * repeats, "overwritten": overwritten(region, inputs), "pinned": False}
        with self.session.timing():
            self.session.stage(runner, inputs)
            return float(runner.ask("time", edit=edit, repeats=repeats, **how)[0])


@contextlib.contextmanager
def _timer(session: ModelSession, foreign: bool) -> Iterator[_Timer]:
    with session.fresh_region_runner() if foreign else contextlib.nullcontext(session.region_bench) as runner:
        try:
            yield _Timer(session, runner)
        finally:
            session.release(runner)


def take_profile(session: ModelSession) -> Profile:
    capture = session.capture({})
    call = CallProfile(
        ", ".join(each.partition(", strides")[0] for each in capture.signature), (), capture.time_ms, capture.host_ms
    )
    return Profile(session.host.machine, (call,), session.copy_gb_per_s, capture=capture)


def screen(session: ModelSession, edits: Sequence[Edit], foreign: bool) -> Iterator[Trial]:
    with _timer(session, foreign) as timer:
        for index, edit in enumerate(edits):
            if session.host.cancelled.is_set():
                return
            try:
                yield timer.trial(index, edit)
            except KernelOptError as error:
                yield Trial(index, "failed", str(error))


def profile_edit(session: ModelSession, edit: Edit) -> Profile:
    """Its launches are those of the export's regions, and its floor has each region at its own."""
    (_, capture, regions), baseline, launches = session.export(edit), take_profile(session), list[Launch]()
    with _timer(session, foreign=True) as timer:
        trial = timer.trial(0, edit)
        for region in regions:
            with session.timing():
                session.stage(timer.runner, timer.inputs(capture, region))
                timer.runner.ask("call", edit=edit, poison=None)
                launches += [decode(Launch, each) for each in timer.runner.ask("time_launches", edit=edit, repeats=3)]
    call = CallProfile(baseline.calls[0].inputs, tuple(launches), trial.time_ms, capture.host_ms)
    return Profile(baseline.machine, (call,), baseline.copy_gb_per_s, capture=capture, kernels_gain=trial.kernels_gain)


def read_counters(session: ModelSession, edits: Sequence[Edit]) -> Readings:
    def count(runner: Runner, edit: Edit) -> int:
        _, capture, regions = session.export(edit) if edit.files else (None, session.capture({}), [])
        timer, found = _Timer(session, runner), 0
        for region in sorted(regions, key=lambda each: -each.time_ms)[:3]:
            with session.leased():
                session.stage(runner, timer.inputs(capture, region))
                found += int(runner.ask("count", edit=edit))
        return found

    if not any(edit.files for edit in edits):
        return Readings(tuple(Reading(0, ()) for _ in edits))
    return counting.readings(session, session.region_runner("counted"), 0, edits, count)


def playoff(session: ModelSession, edits: Sequence[Edit], foreign: bool) -> Iterator[Trial]:
    """Whole models, in turns."""
    repeats = int(min(max(PLAYOFF_MS / session.capture({}).time_ms, 2), 30))
    options = [session.export(edit)[1].options if edit.files else {} for edit in edits]
    times: dict[int, list[float]] = {index: [] for index in range(len(edits))}
    with session.fresh_whole_runner() if foreign else contextlib.nullcontext(session.bench) as runner, session.timing():
        for _ in range(ROUNDS):
            for index in list(times):
                how = {"options": options[index], "repeats": repeats, "seed": session.seed("capture")}
                try:
                    times[index].append(float(runner.ask("time_stitched", edit=edits[index], **how)))
                except Fault:
                    del times[index]
        session.release(runner)
    yield from (Trial(index, "timed", time_ms=statistics.median(each)) for index, each in times.items())
