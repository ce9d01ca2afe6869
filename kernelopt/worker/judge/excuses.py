"""Faults of the baseline that take more runs to find, and so are looked for only where a candidate differs from it."""

import contextlib
import dataclasses
from typing import Any

import torch

from kernelopt.worker.judge import cases
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.survey import POISONED
from kernelopt.worker.judge.values import main_input
from kernelopt.worker.judge.wide import reference_disagrees
from kernelopt.worker.tensors import same_memory, tensors_in


def baseline_fault(session: Session, case: Case) -> str | None:
    """Why the baseline is no measure on this variation, although it is on the workload."""
    small = cases.small_case(session, case.inputs.recipe.call)
    if not session.gpu and (error := _compiler_error(session, case)):
        return f"it does not compile for a GPU ({error})"
    with session.leased(), contextlib.suppress(Fault):
        if cases.reads_poison(session, case) and not cases.reads_poison(session, small):
            return POISONED
        if case.inputs.recipe.change is None and _ignores_more(session, case, small):
            return "it ignores the last part of its input"
        if reference_disagrees(session, case.inputs, case.expected):
            return None if reference_disagrees(session, small.inputs, small.expected) else "it is far from reference()"
    return None


def _compiler_error(session: Session, case: Case) -> Fault | None:
    """The interpreter takes shapes that the compiler refuses, such as a tl.dot over fewer than 16 elements."""
    try:
        trace = session.trace(session.bench_runner, session.baseline, case.inputs)
    except Fault:
        return None
    errors = (build.exception() for build in trace.builds)
    return next((error for error in errors if isinstance(error, Fault) and error.line), None)


def _ignores_more(session: Session, case: Case, small: Case) -> bool:
    """As one block of a fixed size does, on a longer row."""
    here, there = main_input(case.inputs.arguments), main_input(small.inputs.arguments)
    if here is None or there is None or here.dim() != there.dim() or not here.is_floating_point():
        return False
    longer = [axis for axis in range(here.dim()) if here.shape[axis] > there.shape[axis]]
    return any(_ignores_tail(session, case, axis) and not _ignores_tail(session, small, axis) for axis in longer)


def _ignores_tail(session: Session, case: Case, axis: int) -> bool:
    def results(observed: dict[str, Any]) -> list[torch.Tensor]:
        return tensors_in(observed["output"])

    if not results(case.expected):
        return False
    for value in (1e3, -1e3):
        inputs: Inputs = dataclasses.replace(case.inputs, packed=case.inputs.packed.copy())
        main = main_input(inputs.arguments)
        assert main is not None
        length = -(-main.shape[axis] // 4)
        main.detach().narrow(axis, main.shape[axis] - length, length).fill_(value)
        again = session.observe(session.baseline_runner, session.baseline, inputs)
        if not all(map(same_memory, results(case.expected), results(again))):
            return False
    return True
