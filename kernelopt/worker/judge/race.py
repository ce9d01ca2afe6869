"""The evidence for gate 4: baseline and candidate in turns, in two fresh runners that are set up alike."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from kernelopt.jobs.records import Edit, Finding, Laps, Race
from kernelopt.worker.judge.baseline import Known, blame, study, time_block
from kernelopt.worker.judge.cases import Case, workload_case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.coverage import Side
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.rulings import Ruling, judge_case, ruling_on
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session

ROUNDS = 25
BASELINE, CANDIDATE = 0, 1


def run_race(session: Session, edit: Edit) -> Race:
    with session.fresh_runner() as first, session.fresh_runner() as second, ThreadPoolExecutor() as threads:
        sides = [(first, Edit()), (second, Edit(edit.files))]
        list(threads.map(lambda side: side[0].ask("load", edit=side[1]), sides))
        try:
            laps = list(_race_each_call(session, sides))
            second.ask("effects")
        except Ruling as ruling:
            return Race((), (), ruling.finding)
        except Fault as error:
            return Race((), (), Finding("failed", str(error)))
    return Race(tuple(each[BASELINE] for each in laps), tuple(each[CANDIDATE] for each in laps), Finding("passed", ""))


def _race_each_call(session: Session, sides: list[Side]) -> Iterator[list[Laps]]:
    for call, known in enumerate(study(session)):
        with session.leased():
            case = workload_case(session, call, "race")
            with session.side_by_side(runner for runner, _ in sides):
                laps = _alternate(session, sides, case, known)
            judge_case(Comparison(session), case, functools.partial(session.fetch, sides[CANDIDATE][0]))
        yield laps


def _alternate(session: Session, sides: list[Side], case: Case, known: Known) -> list[Laps]:
    def lap(side: int, inputs: Inputs) -> tuple[float, float, float]:
        try:
            session.stage(sides[side][0], inputs)
            began = time.perf_counter()
            kernel_ms, launcher_ms = time_block(session, *sides[side], inputs, known.pace, pinned=False)
        except Fault as error:
            raise (ruling_on(session, case, error) if side == CANDIDATE else blame(session, error, inputs)) from error
        return kernel_ms, launcher_ms, (time.perf_counter() - began) * 1e3 / known.pace.repeats

    for side in (BASELINE, CANDIDATE):  # warmed on other values than those that are timed and checked
        lap(side, known.inputs)
    samples: list[list[tuple[float, float, float]]] = [[], []]
    for round_ in range(ROUNDS):
        for side in (BASELINE, CANDIDATE) if round_ % 2 else (CANDIDATE, BASELINE):
            samples[side].append(lap(side, case.inputs))
    weight = session.subject.weight(case.inputs.recipe.call)
    columns = (zip(*each, strict=True) for each in samples)
    return [Laps(kernel_ms, launcher_ms, wall_ms, weight) for kernel_ms, launcher_ms, wall_ms in columns]
