"""Tries the dispatch plans, tunes kernels in order of what they could save, and drops what is to blame."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kernelopt.analysis import dispatch
from kernelopt.exports.identities import simplified, with_simplified
from kernelopt.exports.reading import read_export
from kernelopt.exports.regions import Region, regions_of
from kernelopt.jobs.codec import decode
from kernelopt.jobs.kinds import CaptureModel, Descend, OnSubject
from kernelopt.jobs.model import Capture, Options, unpinned
from kernelopt.search.finalists import PROMISING
from kernelopt.search.proposer import Done, History, Pending, Propose
from kernelopt.search.selection import standing
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.model.choice import Choice

WORTH_TUNING = 0.01  # of the model's time
WORTH_KEEPING = 0.003
LEAST_GAIN, LEAST_GAIN_MS = 1.02, 0.001  # of one launch
MOST_KERNELS = 12
MOST_REMEDIES = 3


def choice_of(history: History, number: int) -> Choice | None:
    return decode(Choice, history.attempts[number].candidate.state.get("choice"))


class ModelTuner:
    def __init__(self, target: TritonTarget, kernels_only: bool) -> None:
        self._target, self._kernels_only = target, kernels_only

    def step(self, history: History) -> Propose | Pending | Done:
        baseline = history.profile.capture
        assert baseline is not None
        if reason := dispatch.nothing_to_gain(baseline):
            return Done(reason)
        if any(attempt.trial is None for attempt in history.attempts):
            return Pending()
        tried = [choice_of(history, number) for number in range(len(history.attempts))]
        for wanted in self._wanted(history):
            if isinstance(wanted, OnSubject):
                return Pending(errand=wanted)
            if wanted is None:
                return Pending(selection=True)
            if fresh := [each for each in wanted if each not in tried and not each.is_baseline]:
                machine = history.profile.machine
                return Propose(
                    tuple(each.candidate(self._target, machine, self.capture(history, each)) for each in fresh)
                )
        found = standing(history)
        return Done("the search converged" if found and found.winner is not None else dispatch.summary(baseline))

    def capture(self, history: History, choice: Choice) -> Capture:
        found = history.answer(self._capturing(history, choice.options)) if choice.options else history.profile.capture
        assert found is not None
        return with_simplified(found, choice.simplified)

    def _capturing(self, history: History, layout: Options) -> CaptureModel:
        """With the baseline's padding, or after a resume another one would pass for the layout's effect."""
        assert history.profile.capture is not None
        return CaptureModel(self._target.subject, history.profile.capture.pinned | layout)

    def _plan(self, capture: Capture) -> Choice:
        return Choice(unpinned(capture.options), self._replays(capture, 0.0))

    def _replays(self, capture: Capture, saved_ms: float) -> bool:
        """CUDA graphs may pay only once faster kernels leave the GPU waiting."""
        pays = capture.time_with(True, saved_ms) * LEAST_GAIN < capture.time_with(False, saved_ms)
        return pays and not self._kernels_only

    def _time_ms(self, capture: Capture, saved_ms: float) -> float:
        return capture.time_with(self._replays(capture, saved_ms), saved_ms)

    def _wanted(self, history: History) -> Iterator[OnSubject[Any] | list[Choice] | None]:
        """Errands that have no answer yet, choices to try, and None for the gates. The first that is new is done."""
        captures = [history.profile.capture] if history.profile.capture else []
        yield [self._plan(captures[0])]
        for layouts in [] if self._kernels_only else dispatch.other_layouts(captures[0]):
            for options in layouts:
                if not history.has_answer(errand := self._capturing(history, options)):
                    yield errand
                if (found := history.answer(errand)) and found.keys != captures[0].keys:
                    captures.append(found)
                    yield [self._plan(found)]
                    break
        for capture in sorted(captures, key=self._bound_ms):
            if self._bound_ms(capture) * LEAST_GAIN < self._best_ms(history):
                yield from self._tuning(history, capture)
        for number in self._disappointments(history)[:MOST_REMEDIES]:
            yield self._remedies(history, number)
        if not standing(history):
            yield None

    def _bound_ms(self, capture: Capture) -> float:
        return self._time_ms(capture, sum(each.spare_ms for each in regions_of(capture)))

    def _best_ms(self, history: History) -> float:
        """Of what no gate has turned away, nor shares a layout with what was wrong: it may have brought in TF32."""
        layouts = [each.options if (each := choice_of(history, n)) else {} for n in range(len(history.attempts))]
        doubtful = [layouts[n] for n, verdict in history.verdicts.items() if layouts[n] and not verdict.correct]
        open_ = (
            n
            for n, layout in enumerate(layouts)
            if (history.verdicts[n].faster if n in history.verdicts else layout not in doubtful)
        )
        return min([history.profile.time_ms or 0.0, *filter(None, map(history.time_of, open_))])

    def _tuning(self, history: History, capture: Capture) -> Iterator[OnSubject[Any] | list[Choice]]:
        choice, whole_ms, saved_ms = self._plan(capture), self._time_ms(capture, 0.0), 0.0
        for kernel, region in self._hottest(capture):
            source, best_ms = region.kernels[0].source, None
            for simpler in [False] + [True] * (simplified(source) != source):
                errand = Descend(self._target.subject, capture.pinned, region.name, simpler)
                if not history.has_answer(errand):
                    yield errand
                if (found := history.answer(errand)) is None:
                    break
                best_ms = best_ms or found.before_ms
                gain_ms = best_ms - found.after_ms
                is_clear = found.after_ms * LEAST_GAIN < best_ms and gain_ms > LEAST_GAIN_MS
                if is_clear and gain_ms * region.count > WORTH_KEEPING * whole_ms:
                    best_ms, saved_ms = found.after_ms, saved_ms + gain_ms * region.count
                    choice = replace(
                        choice,
                        cuda_graphs=self._replays(capture, saved_ms),
                        configs=choice.configs | {kernel: found.config},
                        simplified=choice.simplified + (kernel,) * simpler,
                    )
                    yield [choice]

    def _hottest(self, capture: Capture) -> list[tuple[str, Region]]:
        """What each could save is judged under the plan that would suit all of them at their floors."""
        regions, found = sorted(regions_of(capture), key=lambda region: -region.spare_ms), dict[str, Region]()
        replays = self._replays(capture, sum(each.spare_ms for each in regions))
        whole_ms = capture.time_with(replays)
        for region in regions:
            if whole_ms - capture.time_with(replays, region.spare_ms) > WORTH_TUNING * whole_ms:
                found.setdefault(region.kernels[0].name, region)
        return list(found.items())[:MOST_KERNELS]

    def _disappointments(self, history: History) -> list[int]:
        """At each selection, the candidate that promised most, if that was clearly more than the winner's."""
        found = []
        for selection in history.selections:
            times = {n: each.time_ms for n, each in enumerate(history.attempts) if each.time_ms}
            times = {n: times[n] for n in list(times)[: selection.among] if n not in found and choice_of(history, n)}
            winner = selection.winner
            limit_ms = (
                (history.profile.time_ms or 0.0) / PROMISING
                if winner is None
                else (history.time_of(winner) or 0.0) / LEAST_GAIN
            )
            found += [n for n in sorted(times, key=times.__getitem__)[:1] if times[n] < limit_ms]
        return found

    def _remedies(self, history: History, number: int) -> list[Choice]:
        """Without the region that a gate has named; or else without each of its changes in turn."""
        choice, verdict = choice_of(history, number), history.verdicts.get(number)
        assert choice is not None
        example = verdict.obstacle.counterexample if verdict and verdict.obstacle else None
        export = read_export(self._target.blobs[history.attempts[number].edit.files[self._target.subject.path]])
        for region in choice.regions(self.capture(history, choice)) if example else ():
            names = [kernel.name for kernel in region.kernels]
            if any(example and example.line in export.lines_of(name) for name in (region.name, *names)):
                return [choice.without(names)]
        return [*(choice.without([name]) for name in choice.configs), replace(choice, cuda_graphs=False)]
