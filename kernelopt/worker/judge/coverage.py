"""The variations of a call that gate 2 covers: those on which the baseline is itself sound."""

import concurrent.futures
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kernelopt.jobs.records import Edit
from kernelopt.worker.judge import cases, shapes, values
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import tensors_in

GPU_CAPS = (128, 128)
GPU_ELEMENTS = 1 << 26
ROWS_FOR_VALUES = 16  # enough for every length of padding
UNSOUND = "the baseline is not sound there"


@dataclass(frozen=True)
class Coverage:
    cases: list[tuple[str, Case]]  # each with its label
    left_out: list[str]  # each with its reason


def coverage(session: Session, call: int, workload: Case) -> Coverage:
    return session.once(f"coverage {call}", lambda: _cover(session, call, workload))


def precompile(session: Session, runner: Runner, edits: Iterable[Edit], inputs: Iterable[Inputs]) -> None:
    """Each shape may need a binary of its own. Faults are left for the real call to find."""
    builds = []
    for edit, each in itertools.product(edits, inputs) if session.gpu else ():
        with contextlib.suppress(Fault):
            builds += session.trace(runner, edit, each).builds
    concurrent.futures.wait(builds)


def _is_finite(observed: dict[str, Any]) -> bool:
    return all(bool(tensor.float().isfinite().all()) for tensor in tensors_in(observed) if tensor.is_floating_point())


def _variations(session: Session, call: int, workload: Case) -> Iterator[shapes.Variation]:
    original, fixed = session.calls[call].shapes, cases.fixed_sizes(session)

    def others(interpreter_cap: int) -> shapes.Sizes:
        if session.gpu:
            return shapes.shrunk(original, *GPU_CAPS, fixed)
        affordable = cases.shrinkings(session, call)[0]  # its last axes are as long as the interpreter can take
        return affordable and shapes.shrunk(original, interpreter_cap, max(affordable.values()), fixed)

    fewest = others(cases.INTERPRETER_CAPS[-1][0])
    yield from shapes.variations(original, fewest, fixed)
    if (main := values.main_input(session.calls[call].arguments)) is not None:
        width = main.shape[-1]
        steps = [width] if width in fixed else shapes.quarters(width)
        attempts = [context | {width: step} for context in (others(ROWS_FOR_VALUES), fewest) for step in steps]
        has_indices = any(not tensor.is_floating_point() for tensor in tensors_in(workload.expected["output"]))
        for kind in (values.PADDING, values.TIES) if has_indices else (values.PADDING,):
            yield shapes.Variation(kind, width, attempts, kind)


def _attempts(session: Session, call: int, variation: shapes.Variation) -> Iterator[Inputs]:
    original, limit = session.calls[call].shapes, GPU_ELEMENTS if session.gpu else cases.INTERPRETER_ELEMENTS
    for sizes in variation.attempts:
        if shapes.elements(original, sizes) <= limit:
            try:
                inputs = cases.make_inputs(session, call, sizes, variation.values)
            except Exception as error:
                raise Fault(session.host.files.explain(error), "not resizable") from error
            if not any(sizes[variation.size] in shape for shape in inputs.shapes):
                raise Fault("get_inputs() does not make its tensors in a way that can be resized", "not resizable")
            yield inputs


def _cover(session: Session, call: int, workload: Case) -> Coverage:
    variations = list(_variations(session, call, workload))
    for_compiling = []
    for variation in variations if session.gpu else ():
        with contextlib.suppress(Fault, StopIteration):
            for_compiling.append(next(_attempts(session, call, variation)))
    precompile(session, session.baseline_runner, [session.baseline], for_compiling)

    covered, finite = Coverage([], []), _is_finite(workload.expected)
    for variation in variations:
        try:
            case = _first_affordable(session, _attempts(session, call, variation))
            # Poison shows as NaN, so this is where a baseline reads out of bounds or leaves output unwritten.
            if finite and not variation.values and not _is_finite(case.expected):
                raise Fault("its results are not finite")
            label = variation.values or f"{variation.size}→{case.inputs.recipe.sizes[variation.size]}"
            covered.cases.append((label, case))
        except Fault as error:
            why = error.kind if error.kind in ("too large", "not resizable") else UNSOUND
            covered.left_out.append(f"{variation.values or f'{variation.size} {variation.kind}'} ({why})")
    return covered


def _first_affordable(session: Session, attempts: Iterator[Inputs]) -> Case:
    for inputs in attempts:
        try:
            return cases.observe_baseline(session, inputs, cases.INTERPRETER_STEPS)
        except Fault as error:
            if error.kind != "too large":
                raise
    raise Fault("no attempt was small enough", "too large")
