"""The evidence for gate 4: baseline and candidate in turns, in two fresh runners that are set up alike."""

import time
from concurrent.futures import ThreadPoolExecutor

from kernelopt.jobs.records import Edit, Finding, Laps, Race
from kernelopt.worker.judge.baseline import Known, study, time_block
from kernelopt.worker.judge.cases import workload_case
from kernelopt.worker.judge.checks import Ruling, judge_unpoisoned
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import Runner
from kernelopt.worker.judge.session import Session

ROUNDS = 25
Side = tuple[Runner, Edit]


def run_race(session: Session, edit: Edit) -> Race:
    laps: list[list[Laps]] = []
    outputs = Finding("passed", "")
    with session.fresh_runner() as first, session.fresh_runner() as second, ThreadPoolExecutor() as threads:
        sides = [(first, Edit()), (second, Edit(edit.files))]
        list(threads.map(lambda side: side[0].ask("load", edit=side[1]), sides))
        for call, known in enumerate(study(session)):
            with session.leased():
                for runner, version in sides:  # warmed on other values than those that are timed and checked
                    time_block(session, runner, version, known.inputs, known.pace, pinned=False)
                case = workload_case(session, call)
                laps.append(_alternate(session, sides, case.inputs, known))
                try:
                    judge_unpoisoned(session, Comparison(session), case, lambda _: session.fetch(second))
                except Ruling as ruling:
                    outputs = ruling.finding
    return Race(tuple(each[0] for each in laps), tuple(each[1] for each in laps), outputs)


def _alternate(session: Session, sides: list[Side], inputs: Inputs, known: Known) -> list[Laps]:
    samples: list[list[tuple[float, float, float]]] = [[], []]
    for runner, _ in sides:
        session.stage(runner, inputs)
    for round_ in range(ROUNDS):
        for side in (0, 1) if round_ % 2 else (1, 0):
            began = time.perf_counter()
            kernel_ms, launcher_ms = time_block(session, *sides[side], inputs, known.pace, pinned=False)
            samples[side].append((kernel_ms, launcher_ms, (time.perf_counter() - began) * 1e3 / known.pace.repeats))
    return [Laps(*zip(*each, strict=True)) for each in samples]
