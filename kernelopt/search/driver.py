"""Runs a search: profile, let the proposer step until it or the budget is done, then the gates."""

import collections
from dataclasses import dataclass

from kernelopt.gates.cascade import Cascade
from kernelopt.gates.own_tests import OwnTests
from kernelopt.jobs.kinds import Describe, Screen, TakeProfile
from kernelopt.pool.worker import Worker
from kernelopt.search import finalists
from kernelopt.search.budget import Budget
from kernelopt.search.conclusion import conclude
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import Done, Pending, Proposer
from kernelopt.search.result import Result
from kernelopt.targets.base import Target

# Candidates with a change that has been turned away this often are passed over, to reach those without it.
STRIKES = 2


@dataclass(frozen=True)
class Search:
    """Goes on from wherever its journal ends."""

    target: Target
    proposer: Proposer
    worker: Worker
    journal: Journal
    budget: Budget
    tests: OwnTests | None = None

    def run(self) -> Result:
        self._profile()
        end = self._explore()
        winner = self._select() if isinstance(end, Done) else None
        return conclude(self.target, self.journal, winner, end, self.budget.elapsed)

    def _say(self, message: str) -> None:
        self.budget.control.progress(message)

    def _profile(self) -> None:
        self._say("starting a worker")
        machine = self.worker.run(Describe())
        if not self.journal.holds_timings_like(machine):
            place = f"on {machine.gpu}" if machine.gpu else f"with no GPU, compiling for sm_{self.target.subject.arch}"
            self._say(f"profiling {self.target.label} {place}")
            profile = self.worker.run(TakeProfile(self.target.subject))
            self.target.require_exercised(profile)
            self.journal.add_profile(profile)
        profile = self.journal.history.profile
        if profile.time_ms:
            share = profile.share(profile.time_ms)
            self._say(f"baseline: {profile.time_ms:.3f} ms" + (f", {share:.0%} of {profile.ceiling}" if share else ""))

    def _explore(self) -> Done | Pending:
        while not (reason := self.budget.why_stop_searching()):
            history = self.journal.history
            if untried := [index for index, attempt in enumerate(history.attempts) if attempt.trial is None]:
                self._screen(untried)
                continue
            step = self.proposer.step(history)
            if isinstance(step, Pending):
                self.journal.add_pending(step)
            if isinstance(step, Done | Pending):
                return step
            self.journal.add_candidates(step.candidates)
        return Done(reason)

    def _screen(self, untried: list[int]) -> None:
        history = self.journal.history
        baseline_ms, done = history.profile.time_ms, len(history.attempts) - len(untried)
        best_ms = min(filter(None, [baseline_ms, *(attempt.time_ms for attempt in history.attempts)]), default=None)
        job = Screen(self.target.subject, tuple(history.attempts[index].candidate.edit for index in untried))
        self._say(f"trying {len(untried)} candidates")
        for trial in self.worker.stream(job, lambda: self.budget.why_stop_searching() is not None):
            self.journal.add_trial(untried[trial.index], trial)
            done += 1
            if best_ms and trial.time_ms and trial.time_ms < best_ms / 1.01:
                best_ms, changes = trial.time_ms, history.attempts[untried[trial.index]].candidate.changes
                self._say(f"candidate {done}: {best_ms:.3f} ms, not yet verified ({', '.join(changes)})")

    def _select(self) -> int | None:
        """The first finalist to pass. The best one always gets its turn, and the others while the budget lasts."""
        history, timed = self.journal.history, self.journal.history.profile.machine.gpu is not None
        order = (
            finalists.by_time(history, self.target.subject, self.worker) if timed else finalists.by_evidence(history)
        )
        cascade = Cascade(
            self.target, history.profile, self.worker, self._say, tests=self.tests, refuse_unverified=True
        )
        strikes: collections.Counter[str] = collections.Counter()
        last_took = None
        for index in order:
            candidate = history.attempts[index].candidate
            if any(strikes[change] >= STRIKES for change in candidate.changes):
                continue
            if index not in self.journal.verdicts:
                if last_took is not None and not self.budget.allows(last_took):
                    break
                self._say(f"verifying: {', '.join(candidate.changes)}")
                began = self.budget.elapsed
                self.journal.add_verdict(index, cascade.judge(candidate.edit))
                last_took = self.budget.elapsed - began
            verdict = self.journal.verdicts[index]
            if verdict.faster if timed else verdict.correct:
                return index
            strikes.update(candidate.changes)
            if gate := verdict.obstacle:
                self._say(f"turned away by the {gate.name} gate: {gate.detail}")
            if sum(each.correct for each in self.journal.verdicts.values()) >= STRIKES:
                break  # right but too slow, and the rest are slower still
        return None
