"""The evidence for gates 3 and 4 of a model: its export in a fresh process, called as its user would."""

import contextlib
import os
import random
import time
from typing import Any

import torch

from kernelopt.jobs.records import Counterexample, Edit, Finding, Laps, Race
from kernelopt.worker.judge.pairs import Mismatch, roughly_equal
from kernelopt.worker.judge.race import BASELINE, CANDIDATE, ROUNDS
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault, Runner
from kernelopt.worker.judge.wide import NoWideRun, Nudge, widened
from kernelopt.worker.model import arbiter, instance
from kernelopt.worker.model.session import ModelSession
from kernelopt.worker.model.structures import Arguments
from kernelopt.worker.tensors import leaves, map_leaves

LAP_MS, MOST_REPEATS = 15.0, 20
RACING_CPUS = 2
WEIGHTS = "its weights changed after a call"
UNREPEATABLE = "the model or its inputs come out differently in each process, whatever the seed"


class Unreadable(Exception):
    """Any export would pass."""


def check_whole(session: ModelSession, edit: Edit) -> Finding:
    again, decided, unlike_eager = session.export(edit)[0].cuda_graphs, False, False
    with session.fresh_whole_runner() as runner, session.leased():
        variations = [None, WEIGHTS] if instance.has_weights(session.maker.model()) else [None]
        for variation in variations:
            trial = _Trial(session, session.seed(f"whole {variation}"), variation is not None, again)
            example = Counterexample(", ".join(session.capture({}).signature), variation)
            place = f"with {variation}: " if variation else ""
            try:
                decided |= trial.compare(runner, edit)
                unlike_eager |= trial.unlike_eager
            except Mismatch as mismatch:
                return arbiter.failure(place, mismatch, example)
            except Unreadable as error:
                return Finding("skipped", str(error))
            except NoWideRun as error:
                return Finding(
                    "skipped", f"{place}it differs by more than rounding, and float64 cannot decide: {error}"
                )
            except Fault as error:
                if error.kind in NOT_ITS_FAULT:
                    return Finding("skipped", f"{NOT_ITS_FAULT[error.kind]}: {error}")
                return Finding("failed", f"{place}{error}", example)
    details = ["the export in a fresh process, against the eager model with its own weights"]
    details += ["against torch.compile where it differs from eager"] * unlike_eager
    details += [f"again with {WEIGHTS}"] * (len(variations) > 1)
    details += ["results outlive the next call"] * again + ["beyond rounding, float64 decided"] * decided
    return Finding("passed", "; ".join(details))


class _Trial:
    def __init__(self, session: ModelSession, seed: int, unsettled: bool, again: bool) -> None:
        self._session, self._seed, self._unsettled, self._again = session, seed, unsettled, again
        self._written: list[int] = []
        self._began: list[float] = []
        self.unlike_eager = False

    def compare(self, runner: Runner, edit: Edit) -> bool:
        eager = self._eager()
        if not any(isinstance(leaf, torch.Tensor | int | float) for _, leaf in leaves(eager)):
            raise Unreadable(f"the model gives {eager['output']!r}, in which there is no tensor or number to compare")
        actual = self._compiled(runner, edit)
        return arbiter.require_same(self._session, actual, (lambda: eager, self._baseline), self._wide, self._unsettled)

    def _baseline(self) -> dict[str, Any]:
        self.unlike_eager = True
        return self._compiled(self._session.bench, Edit())

    def compare_timed(self, baseline: dict[str, Any], actual: dict[str, Any]) -> None:
        """Outputs after many calls. Float64 makes one call, so it cannot follow a model that keeps a state."""
        if not roughly_equal(baseline, actual):
            raise Mismatch("they are far from the baseline's")

        def eager() -> dict[str, Any]:
            if not roughly_equal(baseline, found := {"output": self._eager()["output"]}):
                raise NoWideRun("one call does not give what many do")
            return found

        with contextlib.suppress(NoWideRun):
            arbiter.require_same(self._session, actual, (lambda: baseline, eager), self._wide)

    def _made(self) -> tuple[torch.nn.Module, Arguments]:
        model = self._session.maker.model()
        if self._unsettled:
            instance.unsettle(model)
        return model, self._session.maker.inputs(self._seed)

    def _eager(self) -> dict[str, Any]:
        model, given = self._made()
        self._began, versions = instance.fingerprint([*given.tensors, *model.parameters()]), given.versions
        found = instance.observed(model, model, given, [])
        self._written = [place for place, version in enumerate(given.versions) if version != versions[place]]
        return self._on_device(found | {"inputs": {place: given.tensors[place] for place in self._written}})

    def _on_device(self, results: dict[str, Any]) -> dict[str, Any]:
        """As a runner's are once they have been fetched."""
        device = self._session.device
        return dict(map_leaves(lambda each: each.to(device) if isinstance(each, torch.Tensor) else each, results))

    def _compiled(self, runner: Runner, edit: Edit) -> dict[str, Any]:
        self._session.make_room()
        how = {"seed": self._seed, "unsettled": self._unsettled, "written": self._written, "again": self._again}
        if runner.ask("call", edit=edit, **how) != self._began:
            raise NoWideRun(UNREPEATABLE)
        return self._session.fetch(runner)

    def _wide(self, nudge: Nudge | None) -> dict[str, torch.Tensor]:
        def widen(tensor: torch.Tensor) -> torch.Tensor:
            if not tensor.is_floating_point():
                return tensor
            values = tensor.to(torch.float64, copy=True)
            if nudge:
                nudge(values)
            return values

        model, given = self._made()
        given = given.changed(widen)
        with widened(torch.float64):
            return arbiter.named(self._on_device(instance.observed(model.double(), model, given, self._written)))


def run_race(session: ModelSession, edit: Edit) -> Race:
    seed, ours = session.seed("race"), sorted(os.sched_getaffinity(0))
    cpus = random.Random(seed).sample(ours, min(RACING_CPUS, len(ours)))  # a run on another GPU may be racing too
    repeats = int(min(max(LAP_MS / session.capture({}).time_ms, 2), MOST_REPEATS))
    samples: list[list[tuple[float, ...]]] = [[], []]
    session.release(session.bench)
    with session.fresh_whole_runner() as first, session.fresh_whole_runner() as second, session.timing():
        sides = [(first, Edit()), (second, edit)]
        try:
            for runner, version in sides:  # in turn, since Inductor may time configs in a first call
                runner.ask("prepare_race", edit=version, seed=seed, cpus=cpus)
            for round_ in range(-1, ROUNDS):
                for side in (BASELINE, CANDIDATE) if round_ % 2 else (CANDIDATE, BASELINE):
                    began = time.perf_counter()
                    times = sides[side][0].ask("lap", seed=seed, repeats=repeats, keep=round_ == ROUNDS - 1)
                    samples[side] += [(*times, (time.perf_counter() - began) * 1e3 / repeats)] * (round_ >= 0)
            outputs = session.fetch(first), session.fetch(second)
        except Fault as error:
            return Race((), (), Finding("skipped" if error.kind in NOT_ITS_FAULT else "failed", str(error)))
    baseline, candidate = (Laps(*zip(*each, strict=True)) for each in samples)  # type: ignore[arg-type]
    try:
        with session.leased():
            _Trial(session, seed, unsettled=False, again=False).compare_timed(*outputs)
    except Mismatch as mismatch:
        example = Counterexample(", ".join(session.capture({}).signature))
        return Race((baseline,), (candidate,), arbiter.failure("", mismatch, example))
    return Race((baseline,), (candidate,), Finding("passed", ""))
