"""The evidence for gate 3: the candidate as the user will call it, in a process that has run nothing else."""

import dataclasses
import functools

from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Edit, Finding
from kernelopt.worker.judge.cases import Case, small_case, workload_case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.rulings import Ruling, Run, judge_case
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session

FIRST_CALL = "only the first call is wrong, as when an autotuner lacks reset_to_zero or restore_value"


def check_whole(session: Session, edit: Edit) -> Finding:
    """Ordinary memory, real autotuning, and the same tensors refilled."""
    comparison = Comparison(session)
    with session.fresh_runner() as runner:
        run = functools.partial(session.observe, runner, edit, poison=None, autotune=True)
        try:
            for call in range(len(session.calls)):
                _judge_first_call(comparison, workload_case(session, call, "whole"), run)
                judge_case(comparison, workload_case(session, call, "refilled"), run)
                if session.is_large(session.calls[call]):  # its tensors were given back between the two
                    for case in (small_case(session, call), small_case(session, call, "refilled")):
                        judge_case(comparison, case, functools.partial(run, autotune=False))
            runner.ask("effects")
        except Ruling as ruling:
            return ruling.finding
        except Fault as error:
            return Finding("failed", str(error))
    detail = f"the whole file in a fresh process, through {_entries(session)}, twice on refilled tensors"
    return Finding("passed", detail + comparison.how)


def _entries(session: Session) -> str:
    if not session.replay:
        return f"{session.subject.entry}()" + " and backward" * ("gradients" in small_case(session, 0).expected)
    calls, left_out = session.replay.calls, session.replay.left_out
    names = ", ".join(dict.fromkeys(f"{call.function}()" + " and backward" * call.backward for call in calls))
    lightest = counted(left_out, "lightest call")
    remarks = [f"all but the {lightest}; see --max-calls"] * bool(left_out)
    if any(call.grad and not call.backward and any(each.requires_grad for each in call.tensors) for call in calls):
        remarks.append("gradients are compared only where a backward pass was recorded")
    return f"{names} as recorded" + "".join(f" ({each})" for each in remarks)


def _judge_first_call(comparison: Comparison, case: Case, run: Run) -> None:
    """An autotuner's trials repeat what a kernel does to its arguments, unless it is told to undo that."""
    session = comparison.session
    try:
        judge_case(comparison, case, run)
    except Ruling as ruling:
        if not (ruling.finding.counterexample and ruling.finding.counterexample.element):
            raise
        try:
            judge_case(comparison, case, run)
        except Ruling:
            raise ruling from None
        with session.fresh_runner() as runner:
            try:
                baseline = functools.partial(session.observe, runner, Edit(), poison=None, autotune=True)
                judge_case(comparison, case, baseline)
            except Ruling:
                return
        detail = f"{ruling.finding.detail}; {FIRST_CALL}"
        raise Ruling(dataclasses.replace(ruling.finding, detail=detail)) from None
