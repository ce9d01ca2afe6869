"""The worker's share of a search, one step at a time: checks, timings and studies. Each ends in the journal."""

import collections
import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kernelopt.gates.cascade import Cascade
from kernelopt.gates.verdict import Verdict
from kernelopt.jobs.helion import Suggestions
from kernelopt.jobs.kinds import AskAutotuner, OnSubject, ProfileEdit, ReadCounters, Screen
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Edit, Profile, Readings, Trial
from kernelopt.pool.base import JobFailed, Pool
from kernelopt.search.budget import Budget
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import BASELINE, Attempt, Check, Consultation, errand_key
from kernelopt.targets.base import Target


class Measuring:
    """`away` is for a machine that the run's timings are not from. It can only check."""

    def __init__(self, target: Target, worker: Pool, journal: Journal, budget: Budget, away: bool) -> None:
        self._subject, self._worker, self._journal, self._budget = target.subject, worker, journal, budget
        self._say, self.away = budget.control.progress, away
        self._cascades = collections.defaultdict[int, Cascade](  # by thread
            lambda: Cascade(target, journal.history.profile, worker, lambda _: None, refuse_unverified=not away)
        )
        self._no_counters: str | None = None

    def advance(self, studies: Sequence[int]) -> bool:
        """False where there is nothing to do here. Checks come first, so that their feedback is soon on its way."""
        attempts = self._journal.history.attempts
        untried = [number for number, attempt in enumerate(attempts) if attempt.trial is None]
        if unchecked := [number for number in untried if self._needs_check(attempts[number])]:
            together = unchecked[: self._worker.width]
            with ThreadPoolExecutor(len(together)) as threads:
                list(threads.map(self._check, range(len(together)), together))
        elif self.away or not (untried or studies):
            return False
        elif not untried:
            self._study(studies)
        elif (first := attempts[untried[0]]).candidate.origin == "foreign":
            self._measure(untried[0], first)
        else:
            ours = (number for number in untried if attempts[number].candidate.origin != "foreign")
            self._screen([number for number in ours if _bench_of(attempts[number]) == _bench_of(first)])
        return True

    def consult(self, consultation: Consultation) -> None:
        try:
            answer = self._worker.run(AskAutotuner(self._subject, consultation.edit, consultation.inquiry))
        except JobFailed as error:
            answer = Suggestions(obstacle=str(error))
        self._journal.add_suggestions(consultation.key, answer)

    def run_errand(self, errand: OnSubject[Any]) -> None:
        self._say(errand.purpose)
        try:
            answer = self._worker.run(errand)
        except JobFailed as error:
            answer = None
            self._say(f"warning: {errand.purpose} failed: {error}")
        self._journal.add_answer(errand_key(errand), answer)

    def _needs_check(self, attempt: Attempt) -> bool:
        check = attempt.check
        return attempt.candidate.origin == "foreign" and (check is None or not (check.decided or self.away))

    def _check(self, thread: int, number: int) -> None:
        attempt = self._journal.history.attempts[number]
        title = attempt.candidate.changes[-1]
        self._say(f"checking: {title}")
        gates = self._cascades[thread].check(attempt.edit, self._journal.verified_ancestors(number)).gates
        obstacle, coverage = Verdict(gates).obstacle, gates[-1].coverage
        # The interpreter's small inputs may not reach lines that the workload does.
        unsure = obstacle.status == "skipped" if obstacle else bool(coverage and coverage.unverified)
        check = Check(gates, self.away, decided=not (self.away and unsure))
        self._journal.add_check(number, check)
        if gate := check.obstacle:
            self._say(f"turned away by the {gate.name} gate: {gate.detail}")

    def _measure(self, number: int, attempt: Attempt) -> None:
        title = attempt.candidate.changes[-1]
        try:
            profile = self._worker.run(ProfileEdit(self._subject, attempt.edit))
        except JobFailed as error:
            self._journal.add_trial(number, Trial(number, "failed", str(error)))
            self._say(f"could not time: {title}: {error}")
            return
        binaries = {launch.kernel: launch.binary for launch in profile.launches if launch.binary}
        trial = Trial(
            number,
            "timed" if profile.time_ms else "compiled",
            time_ms=profile.time_ms,
            spill_bytes=max((binary.spill_bytes for binary in binaries.values()), default=0),
            load_bits={kernel: binary.load_bits for kernel, binary in binaries.items()},
            call_ms=tuple(call.time_ms for call in profile.calls if call.time_ms),
            kernels_gain=profile.kernels_gain,
        )
        self._journal.add_trial(number, trial, profile)
        if profile.time_ms:
            self._say(f"{profile.time_ms:.3f} ms before tuning: {title}")

    def _screen(self, untried: list[int]) -> None:
        history = self._journal.history
        attempts, parent = history.attempts, _bench_of(history.attempts[untried[0]])
        if parent is not None and attempts[parent].profile is None:
            self._fail(untried, "the candidate that it varies has failed")
            return
        best_ms = min(filter(None, [history.profile.time_ms, *(each.time_ms for each in attempts)]), default=None)
        edits = tuple(attempts[number].ranked_edit for number in untried)
        job = Screen(self._subject, edits, None if parent is None else attempts[parent].edit)
        self._say(
            f"trying {counted(len(untried), 'candidate')}"
            if parent is None
            else f"tuning: {attempts[parent].candidate.changes[-1]}"
        )
        try:
            for trial in self._worker.stream(job, lambda: self._budget.why_stop_searching() is not None):
                number = untried[trial.index]
                self._journal.add_trial(number, trial)
                if best_ms and trial.time_ms and trial.time_ms < best_ms / 1.01:
                    best_ms, changes = trial.time_ms, ", ".join(attempts[number].candidate.changes)
                    self._say(f"candidate {number + 1}: {best_ms:.3f} ms, not yet verified ({changes})")
        except JobFailed as error:
            if parent is None:
                raise
            self._fail([number for number in untried if not self._journal.history.attempts[number].trial], str(error))

    def _fail(self, numbers: Sequence[int], why: str) -> None:
        for number in numbers:
            self._journal.add_trial(number, Trial(number, "failed", why))

    def _study(self, numbers: Sequence[int]) -> None:
        history, profiles = self._journal.history, dict[int, Profile]()
        self._say(f"profiling {'the best so far' if numbers[1:] or numbers[0] != BASELINE else 'the baseline'}")
        for number in numbers:
            try:
                known = history.profile if number == BASELINE else history.attempts[number].profile
                profiles[number] = known or self._worker.run(ProfileEdit(self._subject, history.attempts[number].edit))
            except JobFailed as error:
                self._fail([number], str(error))
        edits = tuple(Edit(history.candidate(number).edit.files, each.pins) for number, each in profiles.items())
        readings = self._read_counters(edits) if edits and history.profile.machine.gpu else Readings()
        for place, (number, profile) in enumerate(profiles.items()):
            counted = profile.with_counters(readings.each[place]) if readings.each else profile
            self._journal.add_study(number, dataclasses.replace(counted, no_counters=readings.obstacle))

    def _read_counters(self, edits: tuple[Edit, ...]) -> Readings:
        if self._no_counters:
            return Readings(obstacle=self._no_counters)
        readings = self._worker.run(ReadCounters(self._subject, edits))
        if readings.obstacle:
            self._no_counters = readings.obstacle
            self._say(f"going on with timings and the compiler's figures, and no counters: {readings.obstacle}")
        return readings


def _bench_of(attempt: Attempt) -> int | None:
    """Candidates share a runner only with those that come from the same foreign code, or from none."""
    return attempt.candidate.parent if attempt.candidate.origin == "variant" else None
