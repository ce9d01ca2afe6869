"""Takes a candidate through the gates in order, and stops at the first that it does not pass."""

import dataclasses
from collections.abc import Callable, Sequence

from kernelopt.gates.cautions import cautions
from kernelopt.gates.evidence import provisos, unverified_lines
from kernelopt.gates.own_tests import OwnTests
from kernelopt.gates.performance import judge_performance
from kernelopt.gates.static import judge_static
from kernelopt.gates.verdict import NAMES, Gate, Speed, Verdict
from kernelopt.jobs.kinds import CheckVariations, CheckWhole, Inspect, RunRace
from kernelopt.jobs.records import Edit, Finding, Inspection, Profile
from kernelopt.pool.base import JobFailed, Pool
from kernelopt.targets.absent import is_stand_in
from kernelopt.targets.base import Target
from kernelopt.targets.snapshot import display_name

NO_GPU = "no GPU, so nothing was timed, and streams and races were not checked"


class Cascade:
    def __init__(
        self,
        target: Target,
        profile: Profile,
        worker: Pool,
        progress: Callable[[str], None],
        *,
        tests: OwnTests | None = None,
        refuse_unverified: bool = False,
    ) -> None:
        """A person can answer for changed lines that never ran. A proposer cannot, so the search refuses them."""
        self._target, self._profile, self._worker, self._progress = target, profile, worker, progress
        self._tests, self._refuse_unverified = tests, refuse_unverified
        self._inspected = Inspection()  # the candidate in hand
        # No cached_property: Python 3.11's has one lock for all instances, so a target that waits for a GPU would
        # stop the one that holds it.
        self._baseline: Inspection | None = None

    def check(self, edit: Edit, verified: tuple[Edit, ...] = ()) -> Verdict:
        """Gates 1 and 2 alone, for a candidate that is not yet known to be worth the others."""
        return Verdict(self._in_turn([lambda: self._static(edit), lambda: self._correctness(edit, True, verified)]))

    def judge(self, edit: Edit, local: bool = False, verified: tuple[Edit, ...] = ()) -> Verdict:
        """`local` and `verified` are as CheckVariations has them."""
        subject = self._target.subject
        speed: Speed | None = None
        wrong_when_timed = False

        def performance() -> Finding:
            nonlocal speed, wrong_when_timed
            if not self._profile.machine.gpu:
                return Finding("skipped", NO_GPU)
            race = self._worker.run(RunRace(subject, edit))
            sides = {"the baseline": self._inspect_baseline(), "the candidate": self._inspected}
            remarks = [each for side, found in sides.items() for each in provisos(side, found.launches)]
            finding, speed = judge_performance(race, self._profile.floor_ms, remarks)
            wrong_when_timed = race.outputs.status == "failed"
            return finding

        gates = self._in_turn(
            [
                lambda: self._static(edit),
                lambda: self._correctness(edit, local, verified),
                lambda: self._whole(edit),
                performance,
            ]
        )
        return Verdict(gates, speed, wrong_when_timed)

    def _in_turn(self, checks: Sequence[Callable[[], Finding]]) -> tuple[Gate, ...]:
        gates: list[Gate] = []
        for number, (name, check) in enumerate(zip(NAMES, checks, strict=False), 1):
            if obstacle := Verdict(tuple(gates)).obstacle:
                finding = Finding("skipped", f"the {obstacle.name} gate was not passed")
            else:
                self._progress(f"gate {number}: {name}")
                try:
                    finding = check()
                except JobFailed as error:
                    finding = Finding("skipped", f"it could not be run: {error}")
            gates.append(Gate(name, finding.status, finding.detail, finding.counterexample, finding.coverage))
        return tuple(gates)

    def _static(self, edit: Edit) -> Finding:
        if fault := self._target.source_fault(edit):
            return Finding("failed", fault)
        subject = self._target.subject
        arch = self._profile.machine.arch or subject.arch
        baseline, self._inspected = self._inspect_baseline(), self._worker.run(Inspect(subject, edit))
        finding = judge_static(baseline, self._inspected, arch, subject.terms)
        if finding.status != "passed":
            return finding
        old = [self._target.blobs[subject.files[path]] for path in edit.files if path in subject.files]
        found = cautions(baseline, self._inspected, old, [self._target.blobs[name] for name in edit.files.values()])
        return dataclasses.replace(finding, detail="; CAUTION: ".join([finding.detail, *found]))

    def _correctness(self, edit: Edit, local: bool, verified: tuple[Edit, ...]) -> Finding:
        finding = self._worker.run(
            CheckVariations(self._target.subject, edit, local, verified, self._inspected.untouched)
        )
        if not (finding.coverage and finding.coverage.unverified):
            return finding
        deleted = {path for path, content in edit.files.items() if is_stand_in(self._target.blobs[content])}
        unverified = tuple(each for each in finding.coverage.unverified if each.path not in deleted)
        finding = dataclasses.replace(finding, coverage=dataclasses.replace(finding.coverage, unverified=unverified))
        if unverified and self._refuse_unverified and finding.status == "passed":
            lines = unverified_lines(dataclasses.replace(each, path=display_name(each.path)) for each in unverified)
            detail = f"it changes lines that could not be verified: the candidate's {'; '.join(lines)}"
            return dataclasses.replace(finding, status="failed", detail=detail)
        return finding

    def _whole(self, edit: Edit) -> Finding:
        finding = self._worker.run(CheckWhole(self._target.subject, edit))
        if finding.status != "passed" or self._tests is None:
            return finding
        tested = self._tests.judge(edit)
        detail = f"{finding.detail}; {tested.detail}" if tested.status == "passed" else tested.detail
        return dataclasses.replace(finding, status=tested.status, detail=detail)

    def _inspect_baseline(self) -> Inspection:
        if self._baseline is None:
            self._baseline = self._worker.run(Inspect(self._target.subject, Edit()))
        return self._baseline
