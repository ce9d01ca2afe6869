"""The evidence for gates 2 and 3. Each runs the candidate in a process that has run nothing else."""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

from kernelopt.jobs.records import Edit, Finding, Pins
from kernelopt.worker.guards import OTHER_POISON
from kernelopt.worker.judge.baseline import autotune
from kernelopt.worker.judge.cases import Case, excusing_unwritten, workload_case
from kernelopt.worker.judge.comparison import Comparison, Mismatch, within_rounding
from kernelopt.worker.judge.coverage import UNSOUND, coverage, precompile
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault, Runner
from kernelopt.worker.judge.session import Session, pins_of
from kernelopt.worker.judge.wide import NoWideRun

SEEDS = 3


class Ruling(Exception):
    """Ends a check early."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def judge_case(
    comparison: Comparison, case: Case, run: Callable[[Inputs], dict[str, Any]], workload: bool = True
) -> None:
    try:
        comparison.require_same(case.inputs, case.expected, run(case.inputs), workload)
    except Fault as error:
        if error.kind in NOT_ITS_FAULT:
            raise Ruling(Finding("skipped", f"{NOT_ITS_FAULT[error.kind]}: {error}")) from error
        raise Ruling(Finding("failed", f"on {case}: {error}")) from error
    except Mismatch as error:
        raise Ruling(Finding("failed", f"on {case}: {error}")) from error
    except NoWideRun as error:
        detail = f"on {case} the results differ by more than rounding, and no wider run could decide ({error})"
        raise Ruling(Finding("skipped", detail)) from error


def judge_unpoisoned(
    session: Session, comparison: Comparison, case: Case, run: Callable[[Inputs], dict[str, Any]]
) -> None:
    judge_case(comparison, case, lambda inputs: excusing_unwritten(session, case, run(inputs)))


def check_variations(session: Session, edit: Edit) -> Finding:
    comparison = Comparison(session)
    try:
        with session.fresh_runner() as runner:
            notes = [_check_call(session, runner, edit, call, comparison) for call in range(len(session.calls))]
    except Ruling as ruling:
        return ruling.finding
    return Finding("passed", " | ".join(notes) + _how(session, comparison))


def check_whole(session: Session, edit: Edit) -> Finding:
    """As the user will call it: ordinary memory, real autotuning, and the same tensors refilled."""
    comparison = Comparison(session)
    try:
        with session.fresh_runner() as runner:
            run = functools.partial(session.observe, runner, edit, poison=None, autotune=True)
            for call in range(len(session.calls)):
                for _ in range(2):
                    judge_unpoisoned(session, comparison, case := workload_case(session, call), run)
    except Ruling as ruling:
        return ruling.finding
    backward = " and backward" if "gradients" in case.expected else ""
    detail = (
        f"the whole file in a fresh process, through {session.subject.entry}(){backward}, twice on refilled tensors"
    )
    return Finding("passed", detail + _how(session, comparison))


def _check_call(session: Session, runner: Runner, edit: Edit, call: int, comparison: Comparison) -> str:
    def run(inputs: Inputs) -> dict[str, Any]:
        nonlocal edit
        if session.gpu and not seen:  # autotuning every shape would take minutes, so the workload's choice stands
            edit = dataclasses.replace(edit, pins=edit.pins or pins_of(autotune(session, runner, edit, inputs)))
        return session.observe(runner, edit, inputs)

    seen: set[tuple[int, ...]] = set()
    for _ in range(SEEDS):
        judge_case(comparison, case := workload_case(session, call), run)
        seen.add(case.inputs.checksums())
    seeds = f"{SEEDS} seeds" if len(seen) > 1 else "1 set of values (get_inputs() ignores the seed)"
    note = f"{seeds} on ({case.inputs})" + ", shrunk, so not at the workload's own size" * bool(
        case.inputs.recipe.sizes
    )

    covered = coverage(session, call, case)
    precompile(session, runner, [edit], [varied.inputs for _, varied in covered.cases])
    passed, left_out = [], list(covered.left_out)
    for label, varied in covered.cases:
        try:
            judge_case(comparison, varied, run, workload=False)
            passed.append(label)
        except Ruling:
            if not _reads_poison(session, varied):
                raise
            left_out.append(f"{label} ({UNSOUND})")
    note += f"; varied: {', '.join(passed)}" if passed else ""
    ragged = next((varied for label, varied in covered.cases if label in passed), case)
    if others := _check_other_configs(session, runner, edit, ragged, comparison):
        note += f"; {others} more autotune configs"
    return note + (f"; not covered: {', '.join(left_out)}" if left_out else "")


def _check_other_configs(session: Session, runner: Runner, edit: Edit, case: Case, comparison: Comparison) -> int:
    """At another shape an autotuner may choose any of its configs. Returns how many more were seen to be right."""
    with session.leased():
        session.stage(runner, case.inputs)
        configs: list[Pins] = runner.ask("configs", edit=edit)
    distinct = {json.dumps(pin): pin for pin in configs if edit.pins | pin != edit.pins}
    others = [dataclasses.replace(edit, pins=edit.pins | pin) for pin in distinct.values()]
    precompile(session, runner, others, [case.inputs])
    right = 0
    for other, pin in zip(others, distinct.values(), strict=True):
        try:
            judge_case(comparison, case, functools.partial(session.observe, runner, other), workload=False)
            right += 1
        except Ruling as ruling:
            # An autotuner passes over what does not fit; and what the baseline gets wrong too is not the edit's doing.
            if "OutOfResources" not in ruling.finding.detail and not _fails_alike(session, comparison, case, pin):
                raise Ruling(
                    Finding(ruling.finding.status, f"with the config {pin}, {ruling.finding.detail}")
                ) from None
    return right


def _fails_alike(session: Session, comparison: Comparison, case: Case, pin: Pins) -> bool:
    baseline = Edit(pins=session.baseline.pins | pin)
    try:
        judge_case(
            comparison, case, functools.partial(session.observe, session.baseline_runner, baseline), workload=False
        )
    except Ruling:
        return True
    return False


def _reads_poison(session: Session, case: Case) -> bool:
    """Whether the baseline's own results depend on memory that it never wrote, which an integer does not show."""
    again = session.observe(session.baseline_runner, session.baseline, case.inputs, poison=OTHER_POISON)
    same_poison = session.observe(session.baseline_runner, session.baseline, case.inputs)
    # Atomics make results differ from run to run, and that excuses no candidate.
    return within_rounding(case.expected, same_poison) and not within_rounding(case.expected, again)


def _how(session: Session, comparison: Comparison) -> str:
    arbiters = f"; beyond rounding, {' and '.join(sorted(comparison.arbiters))} decided" if comparison.arbiters else ""
    return arbiters + ("" if session.gpu else "; in Triton's interpreter")
