"""Hardware counters, from one runner under Nsight Compute: it takes ten seconds to start, so it serves many edits."""

from collections.abc import Sequence

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit, Reading, Readings
from kernelopt.worker import ncu
from kernelopt.worker.judge.baseline import study
from kernelopt.worker.judge.session import Session


def read_counters(session: Session, edits: Sequence[Edit]) -> Readings:
    if not session.gpu:
        return Readings(obstacle="there is no GPU")
    if not session.host.machine.ncu:
        return Readings(obstacle="Nsight Compute (ncu) is not on PATH")
    known = study(session)
    call = max(range(len(known)), key=lambda number: session.subject.weight(number) * known[number].kernel_ms)
    with session.runner("counted") as runner:
        try:
            runner.ask("load", edit=session.baseline)
            counts = []
            for edit in edits:
                with session.leased():
                    session.stage(runner, known[call].inputs)
                    counts.append(int(runner.ask("count", edit=edit if edit.files else session.baseline)))
            runner.finish()
            counters = ncu.read_report(_report(session, runner.pid))
        except KernelOptError as error:
            why = ncu.complaint(_report(session, runner.pid)) or f"the run under ncu failed: {error}"
            return Readings(obstacle=session.host.files.anonymize(why))
    if len(counters) != sum(counts):
        return Readings(obstacle=f"ncu reported {len(counters)} of {sum(counts)} launches")
    return Readings(tuple(Reading(call, tuple(counters.pop(0) for _ in range(count))) for count in counts))


def _report(session: Session, pid: int) -> str:
    path = ncu.report_file(session.host.files.scratch, pid)
    return path.read_text("utf-8", "replace") if path.exists() else ""
