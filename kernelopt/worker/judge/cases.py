"""The inputs that a candidate is checked on, each with the baseline's results."""

import concurrent.futures
import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit
from kernelopt.worker.adapters import roles
from kernelopt.worker.judge import shapes
from kernelopt.worker.judge.baseline import blame, study
from kernelopt.worker.judge.inputs import Inputs, Recipe
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session, fresh_seed
from kernelopt.worker.tensors import leaves, tensors_in

INTERPRETER_STEPS = 600
INTERPRETER_ELEMENTS = 1 << 20
INTERPRETER_CAPS = ((64, 128), (16, 128), (4, 128), (4, 16))  # for any axis, and for a last one
GPU_CAPS = (128, 128)
GPU_ELEMENTS = 1 << 26


@dataclass(frozen=True)
class Case:
    inputs: Inputs
    expected: dict[str, Any]

    def __str__(self) -> str:
        return f"({self.inputs}), seed {self.inputs.recipe.seed}"


@dataclass(frozen=True)
class Coverage:
    """The variations on which the baseline is itself sound, and the reasons for leaving out the others."""

    cases: list[tuple[str, Case]]
    left_out: list[str]


def is_finite(observed: dict[str, Any]) -> bool:
    return all(bool(tensor.float().isfinite().all()) for tensor in tensors_in(observed) if tensor.is_floating_point())


def make_inputs(session: Session, call: int, sizes: shapes.Sizes) -> Inputs:
    with roles.surroundings(), session.leased():
        return session.workload.make(Recipe(call, fresh_seed(), sizes))


def workload_case(session: Session, call: int) -> Case:
    """The call with a fresh seed: at its own size on a GPU, and shrunk as far as the interpreter needs."""
    if session.gpu:
        study(session)
        attempts: list[shapes.Sizes] = [{}]
    else:
        attempts = session.memo.setdefault(f"sizes {call}", _shrinkings(session, call))
    for sizes in list(attempts):
        try:
            return _observe_baseline(session, make_inputs(session, call, sizes), INTERPRETER_STEPS * 4 ** (not sizes))
        except Fault as error:
            if error.kind != "too large":
                if sizes and error.kind == "error":
                    raise KernelOptError(f"the baseline fails on inputs shrunk for the interpreter: {error}") from error
                raise blame(error, session.calls[call]) from error
            attempts.remove(sizes)
    raise KernelOptError(
        "the workload could not be shrunk enough for Triton's interpreter; give a smaller one with --workload"
    )


def coverage(session: Session, call: int, finite: bool) -> Coverage:
    """`finite` says that the baseline's results on the workload are, so that a NaN here is a fault of its own."""
    key = f"coverage {call}"
    if key not in session.memo:
        session.memo[key] = _cover(session, call, finite)
    covered: Coverage = session.memo[key]
    return covered


def precompile(session: Session, runner: Runner, edit: Edit, inputs: Iterable[Inputs]) -> None:
    """Each shape may need a binary of its own. Faults are left for the real call to find."""
    builds = []
    for each in inputs if session.gpu else ():
        with contextlib.suppress(Fault):
            builds += session.trace(runner, edit, each).builds
    concurrent.futures.wait(builds)


def _fixed_sizes(session: Session) -> set[int]:
    """Those that a Model's weights were built for."""
    return {leaf for _, leaf in leaves(session.workload.init_arguments()) if type(leaf) is int}


def _shrinkings(session: Session, call: int) -> list[shapes.Sizes]:
    original = session.calls[call].shapes
    attempts = [{}, *(shapes.shrunk(original, *caps, _fixed_sizes(session)) for caps in INTERPRETER_CAPS)]
    return [sizes for sizes in attempts if shapes.elements(original, sizes) <= INTERPRETER_ELEMENTS]


def _observe_baseline(session: Session, inputs: Inputs, step_limit: int) -> Case:
    return Case(inputs, session.observe(session.baseline_runner, session.baseline, inputs, step_limit=step_limit))


def _attempts(session: Session, call: int, variation: shapes.Variation) -> Iterator[Inputs]:
    original, limit = session.calls[call].shapes, GPU_ELEMENTS if session.gpu else INTERPRETER_ELEMENTS
    for sizes in variation.attempts:
        if shapes.elements(original, sizes) <= limit:
            try:
                inputs = make_inputs(session, call, sizes)
            except Exception as error:
                raise Fault(f"get_inputs() fails: {session.host.files.explain(error)}") from error
            if not any(sizes[variation.size] in shape for shape in inputs.shapes):
                raise Fault("get_inputs() does not make its tensors in a way that can be resized")
            yield inputs


def _cover(session: Session, call: int, finite: bool) -> Coverage:
    original, fixed = session.calls[call].shapes, _fixed_sizes(session)
    if session.gpu:
        others = shapes.shrunk(original, *GPU_CAPS, fixed)
    else:  # the longest last axes that the interpreter could afford, and little else
        affordable = session.memo[f"sizes {call}"][0]
        others = affordable and shapes.shrunk(original, INTERPRETER_CAPS[-1][0], max(affordable.values()), fixed)
    variations = list(shapes.variations(original, others, fixed))
    for_compiling = []
    for variation in variations if session.gpu else ():
        with contextlib.suppress(Fault, StopIteration):
            for_compiling.append(next(_attempts(session, call, variation)))
    precompile(session, session.baseline_runner, session.baseline, for_compiling)

    covered = Coverage([], [])
    for variation in variations:
        try:
            case = _first_affordable(session, _attempts(session, call, variation))
            if finite and not is_finite(case.expected):
                raise Fault("its results are not finite")
            covered.cases.append((f"{variation.size}→{case.inputs.recipe.sizes[variation.size]}", case))
        except Fault:
            covered.left_out.append(f"{variation.size} {variation.kind}")
    return covered


def _first_affordable(session: Session, attempts: Iterator[Inputs]) -> Case:
    for inputs in attempts:
        try:
            return _observe_baseline(session, inputs, INTERPRETER_STEPS)
        except Fault as error:
            if error.kind != "too large":
                raise
    raise Fault("it is too large")
