"""Hardware counters, from one runner under Nsight Compute: it takes ten seconds to start, so it serves many edits."""

from collections.abc import Callable, Sequence

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit, Reading, Readings
from kernelopt.worker import ncu
from kernelopt.worker.judge.baseline import study
from kernelopt.worker.judge.runners import Runner
from kernelopt.worker.judge.seat import Seat
from kernelopt.worker.judge.session import Session


def read_counters(session: Session, edits: Sequence[Edit]) -> Readings:
    if not session.gpu:
        return Readings(obstacle="there is no GPU")
    known = study(session)
    call = max(range(len(known)), key=lambda number: session.subject.weight(number) * known[number].kernel_ms)

    def count(runner: Runner, edit: Edit) -> int:
        with session.leased():
            session.stage(runner, known[call].inputs)
            return int(runner.ask("count", edit=edit if edit.files else session.baseline))

    return readings(session, session.runner("counted"), call, edits, count)


def readings(
    seat: Seat, runner: Runner, call: int, edits: Sequence[Edit], count: Callable[[Runner, Edit], int]
) -> Readings:
    """`count` shows the profiler an edit's launches, and returns how many those are."""
    if not seat.host.machine.ncu:
        return Readings(obstacle="Nsight Compute (ncu) is not on PATH")
    with runner:
        try:
            runner.ask("load", edit=Edit())
            counts = [count(runner, edit) for edit in edits]
            runner.finish()
            counters = ncu.read_report(_report(seat, runner.pid))
        except KernelOptError as error:
            why = ncu.complaint(_report(seat, runner.pid)) or f"the run under ncu failed: {error}"
            return Readings(obstacle=seat.host.files.anonymize(why))
    if len(counters) != sum(counts):
        return Readings(obstacle=f"ncu reported {len(counters)} of {sum(counts)} launches")
    return Readings(tuple(Reading(call, tuple(counters.pop(0) for _ in range(each))) for each in counts))


def _report(seat: Seat, pid: int) -> str:
    path = ncu.report_file(seat.host.files.scratch, pid)
    return path.read_text("utf-8", "replace") if path.exists() else ""
