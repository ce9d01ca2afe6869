"""Inputs with the baseline's results on them: the workload itself, and a small version of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.worker.adapters import roles
from kernelopt.worker.guards import OTHER_POISON, POISON, holds_only
from kernelopt.worker.judge import shapes, tolerance
from kernelopt.worker.judge.baseline import blame, has_kernels, study
from kernelopt.worker.judge.inputs import Change, Inputs, Recipe
from kernelopt.worker.judge.pairs import paired
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import leaves, tensors_in

INTERPRETER_STEPS = 600
INTERPRETER_ELEMENTS = 1 << 20
# Steps cannot tell what a candidate will cost the interpreter where the baseline takes none.
ELEMENTS_WITHOUT_STEPS = 1 << 14
GPU_ELEMENTS = 1 << 24
ANY = 1 << 62
# For any axis, and for a last one. The later ones are for a baseline that needs whole tiles, or its own width.
INTERPRETER_CAPS = ((64, 128), (16, 128), (4, 128), (4, 16), (128, 128), (256, 256), (4, 1024), (4, 4096), (4, ANY))
GPU_CAPS = ((256, 256), (1024, 1024), (256, ANY), (4, ANY), (64, 128), (16, 128), (4, 16))
SMALLER = "give a small one with --workload"
TOO_LARGE, NOT_RESIZABLE, OUTSIDE = "too large", "not resizable", "outside the domain"


@dataclass(frozen=True)
class Case:
    inputs: Inputs
    expected: dict[str, Any]
    variation: str | None = None

    def __str__(self) -> str:
        return f"({self.inputs})" + (f", varied: {self.variation}" if self.variation else "")


def make_inputs(session: Session, recipe: Recipe) -> Inputs:
    """Raises a Fault where get_inputs() cannot make them, or the user has ruled them out."""
    try:
        with roles.surroundings(), session.leased():
            inputs = session.workload.make(recipe)
    except Exception as error:
        if not recipe.sizes and not recipe.change:
            raise
        raise Fault(session.host.files.explain(error), NOT_RESIZABLE) from error
    with session.leased():
        if condition := session.domain.broken(inputs):
            raise Fault(f"it does not meet `{condition}`", OUTSIDE)
    return inputs


def recipe(session: Session, call: int, purpose: str, sizes: shapes.Sizes, change: Change | None = None) -> Recipe:
    return Recipe(call, session.seed(f"{call} {purpose}"), sizes, change)


def observe_baseline(session: Session, inputs: Inputs, step_limit: int, variation: str | None = None) -> Case:
    expected = session.observe(session.baseline_runner, session.baseline, inputs, step_limit=step_limit)
    return Case(inputs, expected, variation)


def workload_case(session: Session, call: int, purpose: str) -> Case:
    """The call with a seed for this purpose: at its own size on a GPU, and shrunk as far as the interpreter needs."""

    def find() -> Case:
        try:
            if not session.gpu:
                return small_case(session, call, purpose)
            study(session)
            session.make_room(session.calls[call])
            return observe_baseline(session, make_inputs(session, recipe(session, call, purpose, {})), ANY)
        except Fault as error:
            raise blame(session, error, session.calls[call]) from error

    return find() if session.gpu else session.once(f"case {call} {purpose}", find)


def small_case(session: Session, call: int, purpose: str | None = None) -> Case:
    """The workload's own kind of values, at the first size that is affordable and that the baseline is sound on."""
    case = session.once(f"small case {call}", lambda: _find_small_case(session, call))
    if purpose is None:
        return case
    return observe_baseline(
        session, make_inputs(session, recipe(session, call, purpose, case.inputs.recipe.sizes)), ANY
    )


def _find_small_case(session: Session, call: int) -> Case:
    caps = GPU_CAPS if session.gpu else INTERPRETER_CAPS
    attempts = [shapes.shrunk(session.calls[call].shapes, *each, fixed_sizes(session)) for each in caps]
    attempts = [*affordable(session, call, attempts), {}] if session.gpu else affordable(session, call, [{}, *attempts])
    obstacle, partly_written = None, None
    for sizes in attempts:
        try:
            inputs = make_inputs(session, recipe(session, call, "small", sizes))
            case = observe_baseline(session, inputs, INTERPRETER_STEPS * 4 ** (not sizes))
        except Fault as error:
            if error.kind != TOO_LARGE and (not sizes or error.kind == "needs GPU"):
                raise blame(session, error, session.calls[call]) from error
            obstacle = obstacle or (error if error.kind != TOO_LARGE else None)
            continue
        if not sizes or is_finite(case.expected) or not reads_poison(session, case):
            return case
        partly_written = partly_written or case
    if partly_written:  # at every size, so that is padding
        return partly_written
    why = f" ({obstacle})" if obstacle else " enough"
    raise KernelOptError(f"the workload could not be shrunk{why} for Triton's interpreter; {SMALLER}")


def affordable(session: Session, call: int, attempts: Iterable[shapes.Sizes], limit: int = ANY) -> list[shapes.Sizes]:
    """Those that are not too large to make, each once."""
    if session.gpu:
        limit = min(limit, GPU_ELEMENTS)
    else:
        limit = min(limit, INTERPRETER_ELEMENTS if has_kernels(session) else ELEMENTS_WITHOUT_STEPS)
    found: list[shapes.Sizes] = []
    for attempt in attempts:
        sizes = {old: new for old, new in attempt.items() if old != new}
        if sizes not in found and shapes.elements(session.calls[call].shapes, sizes) <= limit:
            found.append(sizes)
    return found


def fixed_sizes(session: Session) -> set[int]:
    """Those that a Model's weights were built for."""
    return {leaf for _, leaf in leaves(session.workload.init_arguments()) if type(leaf) is int}


def is_finite(observed: dict[str, Any]) -> bool:
    return all(tolerance.finite_share(tensor) == 1 for tensor in tensors_in(observed))


def reads_poison(session: Session, case: Case) -> bool:
    """Whether the baseline's results depend on memory that it never wrote."""

    def alike(poison: int) -> bool:
        again = session.observe(session.baseline_runner, session.baseline, case.inputs, poison=poison)
        pairs = paired(case.expected, again).values()
        return all(tolerance.first_beyond_rounding(b, c) is None for b, c in pairs)

    # Atomics make results differ from run to run, and that excuses no candidate.
    return not alike(OTHER_POISON) and alike(POISON)


def excusing_unwritten(session: Session, case: Case, actual: dict[str, Any]) -> dict[str, Any]:
    """What the baseline never writes, such as padding, is not the candidate's to match."""
    pairs = {name: pair for name, pair in paired(case.expected, actual).items() if not name.startswith("inputs")}
    poisoned = {name: found for name, (b, _) in pairs.items() if (found := holds_only(b, POISON)).any()}
    if poisoned:
        again = dict(
            leaves(session.observe(session.baseline_runner, session.baseline, case.inputs, poison=OTHER_POISON))
        )
        for name, found in poisoned.items():
            b, c = pairs[name]
            if (unwritten := found & holds_only(again[name], OTHER_POISON)).any():
                c.copy_(torch.where(unwritten, b, c))
    return actual
