"""At another shape an autotuner may choose any of its configs, so each must be right."""

import dataclasses
import functools
import json

from kernelopt.jobs.pins import Pins, in_call, repinned
from kernelopt.jobs.records import Edit
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.coverage import precompile
from kernelopt.worker.judge.rulings import Ruling, judge_case
from kernelopt.worker.judge.runners import Runner


def check_other_configs(comparison: Comparison, runner: Runner, edit: Edit, case: Case) -> int:
    """Returns how many more were seen to be right."""
    session = comparison.session
    with session.leased():
        session.stage(runner, case.inputs)
        configs: list[Pins] = runner.ask("configs", edit=edit)
    seen = in_call(edit.pins, case.inputs.recipe.call)
    distinct = {json.dumps(pin): pin for pin in configs if seen | pin != seen}
    others = [dataclasses.replace(edit, pins=seen | pin) for pin in distinct.values()]
    precompile(session, [(runner, other) for other in others], [case.inputs])
    right = 0
    for other, pin in zip(others, distinct.values(), strict=True):
        try:
            judge_case(comparison, case, functools.partial(session.observe, runner, other))
            right += 1
        except Ruling as ruling:
            # An autotuner passes over what does not fit; and what the baseline gets wrong too is not the edit's doing.
            finding = ruling.finding
            if "OutOfResources" not in finding.detail and not _fails_alike(comparison, case, pin):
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
