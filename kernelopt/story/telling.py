"""From a journal's history to the parts of a story."""

import collections
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernelopt.gates.evidence import renamed
from kernelopt.gates.verdict import Gate, Verdict
from kernelopt.jobs.records import Files
from kernelopt.search.proposer import BASELINE, History
from kernelopt.story.diffs import Versions
from kernelopt.story.records import Finalist, FlawedReply, Iteration, Plan, Point, Try, Tuning
from kernelopt.targets.snapshot import display_name


@dataclass(frozen=True)
class Telling:
    """A `place` is one in the history's attempts."""

    history: History
    verdicts: Mapping[int, Verdict]
    versions: Versions

    @cached_property
    def points(self) -> tuple[Point, ...]:
        return tuple(map(self._point, range(len(self.history.attempts))))

    def tuner(self) -> Tuning | None:
        """Its best is the one that the gates chose, else the first that they saw, else the fastest."""
        own = [place for place, point in enumerate(self.points) if point.origin == "own"]
        ranked = [each.winner for each in self.history.selections] + [*self.verdicts, self._fastest(own, BASELINE)]
        return self._tuning(own, next((place for place in ranked if place in own), None), BASELINE) if own else None

    def iterations(self) -> tuple[Iteration, ...]:
        found: dict[int, dict[str, list[int]]] = {}
        for place, attempt in enumerate(self.history.attempts):
            if (candidate := attempt.candidate).origin == "foreign":
                found.setdefault(candidate.iteration, {}).setdefault(candidate.plan or f"#{place}", []).append(place)
        return tuple(
            Iteration(number, tuple(self._plan(plans[name]) for name in sorted(plans, key=_as_planned)))
            for number, plans in sorted(found.items())
        )

    def finalists(self) -> tuple[Finalist, ...]:
        winner = self.history.selections[-1].winner if self.history.selections else None
        return tuple(self._finalist(place, place == winner) for place in self.verdicts)

    def flawed_replies(self) -> tuple[FlawedReply, ...]:
        return tuple(
            FlawedReply(name, each.question.topic, each.reply.flaw, each.reply.detail)
            for name, each in self.history.exchanges.items()
            if each.reply and each.reply.flaw
        )

    def _point(self, place: int) -> Point:
        attempt, baseline_ms, verdict = (
            self.history.attempts[place],
            self.history.profile.time_ms,
            self.verdicts.get(place),
        )
        candidate, status = attempt.candidate, attempt.trial.status if attempt.trial else None
        passed = verdict is None or (verdict.faster if baseline_ms else verdict.correct)
        return Point(
            candidate=place + 1,
            origin=candidate.origin,
            iteration=candidate.iteration,
            changes=candidate.changes,
            status=status or "untried",
            rejected=status == "failed" or not passed,
            search_ms=attempt.time_ms,
            search_ratio=baseline_ms / attempt.time_ms if baseline_ms and attempt.time_ms else None,
        )

    def _plan(self, places: Sequence[int]) -> Plan:
        first = self.history.candidate(places[0])
        parent = BASELINE if first.parent is None else first.parent
        written = next((place for place in places if self.points[place].status in ("timed", "compiled")), None)
        return Plan(
            id=first.plan,
            title=first.changes[-1],
            reasoning=first.reasoning,
            parent=None if parent == BASELINE else self.points[parent],
            attempts=tuple(self._try(place, parent) for place in places),
            written=None if written is None else self.points[written],
            tuning=None if written is None else self._short_tuning(written),
        )

    def _try(self, place: int, parent: int) -> Try:
        attempt, status = self.history.attempts[place], self.points[place].status
        check, files = attempt.check, self._files(place)
        failed_later = attempt.trial if status == "failed" and not (check and check.obstacle) else None
        return Try(
            candidate=place + 1,
            status=status,
            # A reply with no usable code has no files, which is not a return to the baseline.
            diff="" if attempt.candidate.fault and not files else self.versions.diff(self._files(parent), files),
            gates=_displayed(check.gates) if check else (),
            away=bool(check and check.away),
            error=failed_later.detail if failed_later else None,
        )

    def _short_tuning(self, written: int) -> Tuning | None:
        candidates = enumerate(attempt.candidate for attempt in self.history.attempts)
        variants = [place for place, each in candidates if (each.origin, each.parent) == ("variant", written)]
        return self._tuning(variants, self._fastest(variants, written), written) if variants else None

    def _tuning(self, places: Sequence[int], best: int | None, start: int) -> Tuning:
        counts = dict(collections.Counter(self.points[place].status for place in places))
        if best is None:
            return Tuning(counts, None)
        return Tuning(
            counts,
            self.points[best],
            changes=self.points[best].changes[len(self.history.candidate(start).changes) :],
            diff=self.versions.diff(self._files(start), self._files(best)),
            gates=_displayed(self.verdicts[best].gates) if best in self.verdicts else (),
        )

    def _fastest(self, places: Sequence[int], rival: int) -> int | None:
        timed = (place for place in places if self.points[place].status == "timed")  # a duplicate borrows its time
        times = {place: time_ms for place in (rival, *timed) if (time_ms := self.history.time_of(place))}
        fastest = min(times, key=times.__getitem__, default=rival)
        return None if fastest == rival else fastest

    def _finalist(self, place: int, chosen: bool) -> Finalist:
        point, verdict = self.points[place], self.verdicts[place]
        timing = verdict.speed if verdict.faster else None
        return Finalist(point.candidate, point.origin, point.changes, _displayed(verdict.gates), timing, chosen)

    def _files(self, place: int) -> Files:
        return self.history.candidate(place).edit.files


def _as_planned(plan: str) -> str:
    """The journal has plans in the order that their replies came, which is chance."""
    return re.sub(r"\d+", lambda number: number[0].zfill(9), plan)


def _displayed(gates: Sequence[Gate]) -> tuple[Gate, ...]:
    return tuple(renamed(gate, display_name) for gate in gates)
