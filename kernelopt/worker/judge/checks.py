"""The evidence for gate 2, from a process that has run nothing but the candidate."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence

from kernelopt.jobs.codec import decode
from kernelopt.jobs.kinds import CheckVariations
from kernelopt.jobs.pins import joined
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Coverage, Edit, Finding, pins_of
from kernelopt.worker.judge import bounds, enlarged, stretching
from kernelopt.worker.judge.baseline import autotune
from kernelopt.worker.judge.cases import Case, small_case, workload_case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.configs import check_other_configs
from kernelopt.worker.judge.coverage import coverage, precompile
from kernelopt.worker.judge.excuses import baseline_fault
from kernelopt.worker.judge.habits import check_habits
from kernelopt.worker.judge.locality import check_locality
from kernelopt.worker.judge.reach import Changes
from kernelopt.worker.judge.rulings import Ruling, judge_case, ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.survey import UNSOUND
from kernelopt.worker.judge.wide import BaselineAstray, reference_disagrees
from kernelopt.worker.lines import Goal

SEEDS = 3


def check_variations(session: Session, job: CheckVariations) -> Finding:
    changes = Changes(session.host.files, session.subject, job.edit, job.verified)
    with session.fresh_runner() as runner, contextlib.ExitStack() as stack:
        check, goals = _Check(session, runner, job.edit, job.untouched), list(changes.goals)
        try:
            try:
                check.prepare(goals)
            finally:  # also if the first call faults, since the interpreter may know where
                follower = stack.enter_context(bounds.Follower(session, check.edit, goals)) if session.gpu else None
            for call in range(len(session.calls)):
                check.seeds(call)
                check.variations(call)
            unmet = check.finish()
            if job.local:
                check_locality(session, runner, check.edit)
        except Ruling as ruling:
            # The interpreter knows the line of a stray access, where the GPU shows only what came of it.
            stray = follower.outcome().stray if follower and ruling.finding.status == "failed" else None
            has_line = stray and stray.finding.counterexample and stray.finding.counterexample.line
            return check.with_coverage((stray if stray and has_line else ruling).finding)
        followed = follower.outcome() if follower else None
    if followed and followed.stray:
        return check.with_coverage(followed.stray.finding)
    if followed:
        unmet &= followed.unmet
        check.note_bounds(followed)
    unverified = changes.unverified(unmet, kernels_watched=followed is None or followed.shapes_followed > 0)
    found = check.with_coverage(Finding("passed", check.summary() + check.comparison.how))
    return dataclasses.replace(found, coverage=dataclasses.replace(found.coverage or Coverage(), unverified=unverified))


class _Check:
    def __init__(self, session: Session, runner: Runner, edit: Edit, untouched: Sequence[str]) -> None:
        self._session, self._runner, self.edit, self._untouched = session, runner, edit, untouched
        self.comparison = Comparison(session)
        self._seeded: list[str] = []
        self._covered: list[str] = []
        self._left_out: list[str] = []
        self._faults: list[str] = []
        self._varied = 0
        self._stretched: dict[int, Edit] = {}  # by call

    def prepare(self, goals: list[Goal]) -> None:
        """Autotuning every shape would take minutes, so on a GPU the workload's choice stands."""
        session, runner = self._session, self._runner
        try:
            runner.ask("watch_lines", goals=goals)
            runner.ask("load", edit=self.edit)
            if session.gpu and not self.edit.pins:
                chosen = (pins_of(autotune(session, runner, self.edit, inputs)) for inputs in session.calls)
                self.edit = Edit(self.edit.files, joined(chosen))
            self._stretched = stretching.stretched(session, runner, self.edit)
        except Fault as error:
            raise ruling_on(session, Case(session.calls[0], {}), error) from error

    def seeds(self, call: int) -> None:
        seen = set()
        if self._session.is_large(self._session.calls[call]):  # a wrong result takes ten copies of it to confirm
            self._judge(small_case(self._session, call))
        for number in range(SEEDS):
            self._judge(case := workload_case(self._session, call, f"seed {number}"))
            seen.add(case.inputs.checksums())
            described, shrunk = str(case.inputs), bool(case.inputs.recipe.sizes)
            del case  # it may be large
        why = "those that were recorded" if self._session.replay else "get_inputs() ignores the seed"
        seeds = f"{SEEDS} seeds" if len(seen) > 1 else f"1 set of values ({why})"
        self._seeded.append(f"{seeds} on ({described})" + ", shrunk" * shrunk)
        self._left_out += self._of(call, ["the workload's own size (too large for the interpreter)"] * shrunk)

    def variations(self, call: int) -> None:
        session = self._session
        found, small = coverage(session, call, (self._runner, self.edit)), small_case(session, call)
        self._left_out += self._of(call, found.left_out)
        self._faults += found.faults
        if session.once(f"reference {call}", lambda: reference_disagrees(session, small.inputs, small.expected)):
            self._faults.append(f"on ({small.inputs}): it is far from reference()")
        if edit := self._stretched.get(call):
            precompile(session, [(self._runner, edit)], (c.inputs for c in found.cases if stretching.suits(c)))
        passed = [case for case in found.cases if self._passes(call, case)]
        self._varied += len(passed)
        self._covered += self._of(call, [case.variation or "" for case in passed])
        for case in [case for case in passed if case.inputs.recipe.change is None][:1] or [small]:
            with contextlib.suppress(BaselineAstray):
                if others := check_other_configs(self.comparison, self._runner, self.edit, case, self._untouched):
                    self._covered += self._of(call, [counted(others, "more autotune config")])

    def finish(self) -> set[Goal]:
        unmet = {decode(Goal, goal) for goal in self._runner.ask("unmet_goals")}
        for call in range(len(self._session.calls)):
            check_habits(self._session, self._runner, self.edit, small_case(self._session, call))
        if not self._session.gpu:
            calls = enlarged.enlarged_calls(self._session)
            self._note_enlarged(enlarged.check_enlarged(self._session, self._runner, self.edit, calls))
        return unmet

    def _note_enlarged(self, covered: set[str]) -> None:
        self._covered += sorted(covered)
        for label in sorted({call.label for call in enlarged.enlarged_calls(self._session)} - covered):
            self._left_out.append(f"{label} (the call cannot be followed without its data)")

    def note_bounds(self, followed: bounds.Outcome) -> None:
        self._note_enlarged(followed.enlarged)
        if followed.shapes_followed:
            self._covered.append(f"the bounds of every access, on {counted(followed.shapes_followed, 'small shape')}")
        else:
            why = followed.obstacle or "too large"
            self._left_out.append(f"unused stray reads, and which lines of kernels run (in the interpreter: {why})")

    def summary(self) -> str:
        left_out = f", {len(self._left_out)} not covered" if self._left_out else ""
        return f"{' | '.join(self._seeded)}; {counted(self._varied, 'variation')}{left_out}"

    def with_coverage(self, finding: Finding) -> Finding:
        found = Coverage(tuple(self._covered), tuple(self._left_out), (), tuple(dict.fromkeys(self._faults)))
        return dataclasses.replace(finding, coverage=found)

    def _of(self, call: int, labels: list[str]) -> list[str]:
        return [f"call {call + 1}: {label}" for label in labels] if len(self._session.calls) > 1 else labels

    def _judge(self, case: Case) -> None:
        edit = self._stretched.get(case.inputs.recipe.call, self.edit) if stretching.suits(case) else self.edit
        judge_case(self.comparison, case, functools.partial(self._session.observe, self._runner, edit))

    def _passes(self, call: int, case: Case) -> bool:
        """False where the variation turns out not to count."""
        try:
            self._judge(case)
            return True
        except BaselineAstray as error:
            fault = str(error)
        except Ruling:
            if not (fault := baseline_fault(self._session, case) or ""):
                raise
        self._left_out += self._of(call, [f"{case.variation} ({UNSOUND})"])
        self._faults.append(f"on {case}: {fault}")
        return False
