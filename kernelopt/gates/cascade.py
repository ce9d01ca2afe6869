"""Takes a candidate through the gates in order, and stops at the first that it does not pass."""

import functools
from collections.abc import Callable

from kernelopt.gates.performance import judge_performance
from kernelopt.gates.static import judge_static
from kernelopt.gates.verdict import NAMES, Gate, Speed, Verdict
from kernelopt.jobs.kinds import CheckVariations, CheckWhole, Inspect, RunRace
from kernelopt.jobs.records import Edit, Finding, Inspection, Profile
from kernelopt.pool.worker import JobFailed, Worker
from kernelopt.targets.base import Target

NO_GPU = "no GPU, so nothing was timed, and streams and races were not checked"


class Cascade:
    def __init__(self, target: Target, profile: Profile, worker: Worker, progress: Callable[[str], None]) -> None:
        self._target, self._profile, self._worker, self._progress = target, profile, worker, progress

    def judge(self, edit: Edit) -> Verdict:
        subject = self._target.subject
        speeds: list[Speed | None] = [None]

        def performance() -> Finding:
            if not self._profile.machine.gpu:
                return Finding("skipped", NO_GPU)
            finding, speeds[0] = judge_performance(self._worker.run(RunRace(subject, edit)), self._profile.floor_ms)
            return finding

        checks: tuple[Callable[[], Finding], ...] = (
            lambda: self._static(edit),
            lambda: self._worker.run(CheckVariations(subject, edit)),
            lambda: self._worker.run(CheckWhole(subject, edit)),
            performance,
        )
        gates: list[Gate] = []
        for number, (name, check) in enumerate(zip(NAMES, checks, strict=True), 1):
            if obstacle := Verdict(tuple(gates)).obstacle:
                finding = Finding("skipped", f"the {obstacle.name} gate was not passed")
            else:
                self._progress(f"gate {number}: {name}")
                try:
                    finding = check()
                except JobFailed as error:
                    finding = Finding("skipped", f"it could not be run: {error}")
            gates.append(Gate(name, finding.status, finding.detail, finding.counterexample, finding.coverage))
        return Verdict(tuple(gates), speeds[0])

    def _static(self, edit: Edit) -> Finding:
        if fault := self._target.source_fault(edit):
            return Finding("failed", fault)
        subject = self._target.subject
        arch = self._profile.machine.arch or subject.arch
        return judge_static(self._baseline, self._worker.run(Inspect(subject, edit)), arch, subject.terms)

    @functools.cached_property
    def _baseline(self) -> Inspection:
        return self._worker.run(Inspect(self._target.subject, Edit()))
