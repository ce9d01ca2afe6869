"""Inputs with the baseline's results on them: the workload itself, shrunk if it must be interpreted."""

from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.worker.adapters import roles
from kernelopt.worker.guards import OTHER_POISON, POISON, holds_only
from kernelopt.worker.judge import shapes
from kernelopt.worker.judge.baseline import blame, study
from kernelopt.worker.judge.comparison import paired
from kernelopt.worker.judge.inputs import Inputs, Recipe
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session, fresh_seed
from kernelopt.worker.tensors import leaves

INTERPRETER_STEPS = 600
INTERPRETER_ELEMENTS = 1 << 20
INTERPRETER_CAPS = ((64, 128), (16, 128), (4, 128), (4, 16))  # for any axis, and for a last one
SMALLER = "give a small one with --workload"


@dataclass(frozen=True)
class Case:
    inputs: Inputs
    expected: dict[str, Any]

    def __str__(self) -> str:
        recipe = self.inputs.recipe
        return f"({self.inputs}){f' with {recipe.values}' if recipe.values else ''}, seed {recipe.seed}"


def make_inputs(session: Session, call: int, sizes: shapes.Sizes, values: str | None = None) -> Inputs:
    with roles.surroundings(), session.leased():
        return session.workload.make(Recipe(call, fresh_seed(), sizes, values))


def workload_case(session: Session, call: int) -> Case:
    """The call with a fresh seed: at its own size on a GPU, and shrunk as far as the interpreter needs."""
    if session.gpu:
        study(session)
        attempts: list[shapes.Sizes] = [{}]
    else:
        attempts = shrinkings(session, call)
    for sizes in list(attempts):
        try:
            return observe_baseline(session, make_inputs(session, call, sizes), INTERPRETER_STEPS * 4 ** (not sizes))
        except Fault as error:
            if error.kind != "too large":
                if sizes and error.kind == "error":
                    raise KernelOptError(
                        f"the baseline fails on inputs shrunk for the interpreter ({error}); {SMALLER}"
                    ) from error
                raise blame(session, error, session.calls[call]) from error
            attempts.remove(sizes)
    raise KernelOptError(f"the workload could not be shrunk enough for Triton's interpreter; {SMALLER}")


def fixed_sizes(session: Session) -> set[int]:
    """Those that a Model's weights were built for."""
    return {leaf for _, leaf in leaves(session.workload.init_arguments()) if type(leaf) is int}


def shrinkings(session: Session, call: int) -> list[shapes.Sizes]:
    """The sizes to try in the interpreter, the largest first. workload_case() removes those that prove too large."""

    def find() -> list[shapes.Sizes]:
        original = session.calls[call].shapes
        attempts = [{}, *(shapes.shrunk(original, *caps, fixed_sizes(session)) for caps in INTERPRETER_CAPS)]
        return [sizes for sizes in attempts if shapes.elements(original, sizes) <= INTERPRETER_ELEMENTS]

    return session.once(f"shrinkings {call}", find)


def observe_baseline(session: Session, inputs: Inputs, step_limit: int) -> Case:
    return Case(inputs, session.observe(session.baseline_runner, session.baseline, inputs, step_limit=step_limit))


def excusing_unwritten(session: Session, case: Case, actual: dict[str, Any]) -> dict[str, Any]:
    """On ordinary memory, what the baseline never writes, such as padding, is not the candidate's to match."""
    pairs = paired(case.expected, actual)
    poisoned = {name: found for name, (b, _) in pairs.items() if (found := holds_only(b, POISON)).any()}
    if poisoned:
        again = dict(
            leaves(session.observe(session.baseline_runner, session.baseline, case.inputs, poison=OTHER_POISON))
        )
        for name, found in poisoned.items():
            b, c = pairs[name]
            c.copy_(torch.where(found & holds_only(again[name], OTHER_POISON), b, c))
    return actual
