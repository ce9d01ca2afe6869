"""Runs a search: profile, let the proposer step until it or the budget is done, then the gates."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.gates.own_tests import OwnTests
from kernelopt.jobs.kinds import Describe, TakeProfile
from kernelopt.jobs.records import Machine
from kernelopt.llm.records import Unreachable
from kernelopt.pool.base import Pool
from kernelopt.pool.calibration import Calibrated
from kernelopt.search.asking import Asking
from kernelopt.search.budget import Budget
from kernelopt.search.conclusion import Waiting, conclude
from kernelopt.search.journal import Journal
from kernelopt.search.measuring import Measuring
from kernelopt.search.proposer import Done, Pending, Propose, Proposer
from kernelopt.search.result import Result
from kernelopt.search.selection import select, standing
from kernelopt.targets.base import Target


@dataclass(frozen=True)
class Search:
    """Goes on from wherever its journal ends, as far as this machine can take it."""

    target: Target
    proposer: Proposer
    worker: Pool
    journal: Journal
    budget: Budget
    asking: Asking
    tests: OwnTests | None = None
    again: Callable[[], str] = lambda: "kernelopt resume"  # words the command that goes on with it

    def run(self) -> Result:
        self._say("starting a worker")
        machine, home = self.worker.run(Describe()), self.journal.machine
        away = home is not None and home.gpu is not None and machine.gpu is None
        if not away:
            self._profile(machine)
        can_check = not (away and home) or self._checks_alike(machine, home)
        worker = self.worker if away else self._as_on_the_runs_card(machine)
        end = self._explore(Measuring(self.target, worker, self.journal, self.budget, away) if can_check else None)
        if isinstance(end, Done):
            with self._last_questions(end):
                if not away:
                    self._select()
            if not standing(self.journal.history):
                end = Waiting(0, for_gpu=True)
        self.journal.add_seconds(self.budget.elapsed)
        return conclude(self.target, self.journal, end)

    def _say(self, message: str) -> None:
        self.budget.control.progress(message)

    def _profile(self, machine: Machine) -> None:
        if not self.journal.holds_timings_like(machine):
            compiling = f", compiling for sm_{self.target.subject.arch}" * (not self.target.subject.model)
            place = f"on {machine.gpu}" if machine.gpu else f"with no GPU{compiling}"
            self._say(f"profiling {self.target.label} {place}")
            profile = self.worker.run(TakeProfile(self.target.subject))
            self.target.require_exercised(profile)
            self.journal.add_profile(profile)
        profile = self.journal.history.profile
        if profile.time_ms:
            share = profile.share(profile.time_ms)
            self._say(f"baseline: {profile.time_ms:.3f} ms" + (f", {share:.0%} of {profile.ceiling}" if share else ""))

    def _as_on_the_runs_card(self, machine: Machine) -> Pool:
        known = self.journal.history.profile
        if known.machine.card == machine.card:
            return self.worker
        self._say("timing the baseline on this card, which is another of the same model")
        return Calibrated(self.worker, self.worker.run(TakeProfile(self.target.subject)), known)

    def _checks_alike(self, machine: Machine, home: Machine) -> bool:
        """Another release of Triton takes other code, and its errors would mislead the model."""
        ours, theirs = (".".join((each.triton or "").split(".")[:2]) for each in (machine, home))
        if self.target.subject.model:
            self._say("a model's candidates are checked only where its GPU is")
            return False
        if machine.import_errors or ours != theirs:
            has = f"cannot import {', '.join(machine.import_errors)}" if machine.import_errors else f"has Triton {ours}"
            self._say(f"candidates are not checked here: the run is for Triton {theirs}, and this Python {has}")
            return False
        return True

    def _explore(self, measuring: Measuring | None) -> Done | Waiting:
        stop = self.budget.why_stop_searching
        try:
            while not (reason := stop()):
                step = self.proposer.step(self.journal.history)
                if isinstance(step, Done):
                    return step
                if isinstance(step, Propose):
                    self.journal.add_candidates(step.candidates)
                    continue
                self.asking.put(step.questions)
                if not (measuring and self._work(measuring, step)) and not self.asking.wait(stop):
                    return self._stalled(step)
        except Unreachable as error:
            reason = f"{error}; the run can be resumed"
            self._say(f"warning: {error}; `{self.again()}` goes on from here")
        self.asking.open.clear()
        return Done(reason)

    def _work(self, measuring: Measuring, step: Pending) -> bool:
        if measuring.advance(step.studies):
            return True
        if step.consultation and not measuring.away:
            measuring.consult(step.consultation)
            return True
        if step.errand and not measuring.away:
            measuring.run_errand(step.errand)
            return True
        if step.selection and not measuring.away:
            self._select()
            return True
        return False

    def _stalled(self, step: Pending) -> Done | Waiting:
        untried = any(attempt.trial is None for attempt in self.journal.history.attempts)
        if (
            for_gpu := untried or step.selection or bool(step.studies or step.consultation or step.errand)
        ) or self.asking.open:
            return Waiting(len(self.asking.open), for_gpu)
        if self.asking.is_over_budget:
            return Done(f"the budget of {self.asking.tokens:,.0f} tokens ran out")
        raise KernelOptError("the search is stuck: its proposer waits for nothing")

    def _select(self) -> None:
        if not standing(self.journal.history):
            select(self.target, self.worker, self.journal, self.budget, self.tests)

    @contextlib.contextmanager
    def _last_questions(self, end: Done) -> Iterator[None]:
        """They are answered while the gates run, and then while the budget lasts."""

        def enough() -> bool:
            return self.budget.control.wrap_up.is_set() or not self.budget.allows(0)

        with contextlib.suppress(Unreachable):
            self.asking.put(end.questions)
        yield
        with contextlib.suppress(Unreachable):
            while end.questions and not enough() and self.asking.wait(enough):
                pass
