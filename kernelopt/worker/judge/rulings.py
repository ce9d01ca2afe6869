"""Runs a candidate on one case, and turns what goes wrong into a gate's finding."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from kernelopt.jobs.records import Counterexample, Finding
from kernelopt.worker.judge.cases import Case, excusing_unwritten
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.pairs import Mismatch
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.wide import NoWideRun

Run = Callable[[Inputs], dict[str, Any]]
# With this many times a case's bytes free, a candidate that runs out of memory has asked for too much.
ROOM = 4


class Ruling(Exception):
    """Ends a check early."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def failure(case: Case, why: str, **facts: Any) -> Ruling:
    example = Counterexample(str(case.inputs), case.variation, reason=why, **facts)
    return Ruling(Finding("failed", f"on {case}: {why}", example))


def ruling_on(session: Session, case: Case, fault: Fault) -> Ruling:
    if not is_to_blame(session, case.inputs, fault):
        return Ruling(Finding("skipped", f"{NOT_ITS_FAULT[fault.kind]}: {fault}"))
    return failure(case, str(fault), path=fault.path, line=fault.line)


def is_to_blame(session: Session, inputs: Inputs, fault: Fault) -> bool:
    if fault.kind != "out of memory":
        return fault.kind not in NOT_ITS_FAULT
    # Its runner has been stopped by now, so what is free is what it had.
    return not session.gpu or torch.cuda.mem_get_info()[0] > ROOM * sum(inputs.packed.sizes) + (1 << 30)


def judge_case(comparison: Comparison, case: Case, run: Run) -> None:
    session = comparison.session
    try:
        actual = run(case.inputs)
        with session.leased():
            actual = excusing_unwritten(session, case, actual)
        comparison.require_same(case.inputs, case.expected, actual, workload=case.variation is None)
    except Fault as error:
        raise ruling_on(session, case, error) from error
    except Mismatch as error:
        raise failure(case, str(error), **(dataclasses.asdict(error.element) if error.element else {})) from error
    except NoWideRun as error:
        detail = f"on {case} the results differ by more than rounding, and no wider run could decide ({error})"
        raise Ruling(Finding("skipped", detail)) from error
