"""At another shape an autotuner may choose any of its configs, so each must be right.

A kernel whose code and launches are the baseline's can go wrong only through the memory that it is given. What it reads
of that does not depend on its warps or stages, so one config for each of its tiles is enough.
"""

import dataclasses
import functools
from collections.abc import Collection

from kernelopt.jobs.pins import Pins, in_call, repinned, thinned
from kernelopt.jobs.records import Edit, Launch
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.coverage import precompile
from kernelopt.worker.judge.rulings import Ruling, judge_case
from kernelopt.worker.judge.runners import Runner
from kernelopt.worker.judge.session import Session, Trace

# An autotuner passes over a config that raises one of these.
UNSUITED = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def untouched_kernels(session: Session, runner: Runner, edit: Edit) -> tuple[str, ...]:
    """The autotuned ones that the edit leaves as they were, launches included. `runner` must not interpret."""

    def hashes(asked: Runner, version: Edit) -> list[dict[str, str]]:
        found = []
        for inputs in session.calls:
            with session.leased():
                session.stage(asked, inputs)
                found.append(asked.ask("autotuned", edit=version))
        return found

    before = session.once("autotuned", lambda: hashes(session.bench_runner, Edit()))
    names = sorted({name for call in before for name in call})
    pairs = list(zip(before, hashes(runner, edit) if names and edit.files else before, strict=True))
    return tuple(name for name in names if all(old.get(name) == new.get(name) for old, new in pairs))


def usable_launches(trace: Trace) -> list[Launch]:
    """With their binaries, and without the configs that an autotuner would pass over for another."""
    pairs = list(zip(trace.launches, trace.builds, strict=True))
    built = {launch.kernel for launch, build in pairs if launch.config and not build.exception()}
    return [
        dataclasses.replace(launch, binary=build.result())
        for launch, build in pairs
        if not (launch.kernel in built and _is_unsuited(str(build.exception())))
    ]


def _is_unsuited(fault: str) -> bool:
    return any(name in fault for name in UNSUITED)


def check_other_configs(
    comparison: Comparison, runner: Runner, edit: Edit, case: Case, untouched: Collection[str]
) -> int:
    """Returns how many more were seen to be right."""
    session = comparison.session
    with session.leased():
        session.stage(runner, case.inputs)
        configs: list[Pins] = runner.ask("configs", edit=edit)
    seen = in_call(edit.pins, case.inputs.recipe.call)
    distinct = [pin for pin in thinned(configs, untouched) if seen | pin != seen]
    others = [dataclasses.replace(edit, pins=seen | pin) for pin in distinct]
    precompile(session, [(runner, other) for other in others], [case.inputs])
    right = 0
    for other, pin in zip(others, distinct, strict=True):
        try:
            judge_case(comparison, case, functools.partial(session.observe, runner, other))
            right += 1
        except Ruling as ruling:
            finding = ruling.finding  # what the baseline gets wrong too is not the edit's doing
            if not _is_unsuited(finding.detail) and not _fails_alike(comparison, case, pin):
                raise Ruling(dataclasses.replace(finding, detail=f"with the config {pin}, {finding.detail}")) from None
    return right


def _fails_alike(comparison: Comparison, case: Case, pin: Pins) -> bool:
    session = comparison.session
    baseline = Edit(pins=repinned(session.baseline.pins, pin))
    try:
        judge_case(comparison, case, functools.partial(session.observe, session.baseline_runner, baseline))
    except Ruling:
        return True
    return False
