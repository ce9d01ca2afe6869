"""The journal of a search: each step is on disk before the next is taken, and the history is read back from it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kernelopt.gates.verdict import NAMES, Gate, Verdict
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.helion import Suggestions
from kernelopt.jobs.records import Edit, Machine, Profile, Trial
from kernelopt.llm.records import Question, Reply, Usage
from kernelopt.search.proposer import Attempt, Candidate, Check, Exchange, History, Selection
from kernelopt.store.runs import RunFolder


class Journal:
    """Replies may be added from any thread."""

    def __init__(self, folder: RunFolder, blobs: Blobs) -> None:
        self._folder, self.blobs, self._lock = folder, blobs, threading.Lock()
        self._profile: Profile | None = None
        self._attempts: list[Attempt] = []
        self._exchanges: dict[str, Exchange] = {}
        self._studies: dict[int, Profile] = {}
        self._selections: list[Selection] = []
        self._suggestions: dict[str, Suggestions] = {}
        self._answers: dict[str, Any] = {}
        self._wasted = Usage()
        self.endpoint: str | None = None  # a fingerprint of the last that it was given
        self.verdicts: dict[int, Verdict] = {}  # by attempt, in the order they were reached
        self.seconds = 0.0  # that earlier commands spent on the run
        for entry in folder.entries():
            self._replay(entry)

    @property
    def run(self) -> str:
        return self._folder.id

    @property
    def machine(self) -> Machine | None:
        """The one that the timings are from."""
        return self._profile.machine if self._profile else None

    @property
    def history(self) -> History:
        assert self._profile is not None
        with self._lock:
            return History(
                self._profile,
                tuple(self._attempts),
                dict(self._exchanges),
                dict(self._studies),
                tuple(self._selections),
                dict(self._suggestions),
                dict(self._answers),
                dict(self.verdicts),
                self._wasted,
            )

    @property
    def exchanges(self) -> dict[str, Exchange]:
        """In the order of their questions."""
        with self._lock:
            return dict(self._exchanges)

    @property
    def unanswered(self) -> dict[str, Question]:
        return {name: each.question for name, each in self.exchanges.items() if each.reply is None}

    def verified_ancestors(self, number: int) -> tuple[Edit, ...]:
        """What a candidate builds on that has passed gate 2. A rewrite may leave such lines to other callers."""
        found = []
        while (parent := self._attempts[number].candidate.parent) is not None:
            attempt, verdict, number = self._attempts[parent], self.verdicts.get(parent), parent
            if (attempt.check and attempt.check.decided and not attempt.check.obstacle) or (
                verdict and verdict.correct
            ):
                found.append(attempt.edit)
        return tuple(found)

    def holds_timings_like(self, machine: Machine) -> bool:
        seen = self.machine
        return seen is not None and (seen.gpu, seen.torch, seen.triton) == (machine.gpu, machine.torch, machine.triton)

    def add_profile(self, profile: Profile) -> None:
        """Drops all that was measured before, which cannot be compared with what follows."""
        self._add({"profile": encode(profile)})

    def add_candidates(self, candidates: Sequence[Candidate]) -> None:
        self._folder.keep(self.blobs, (name for candidate in candidates for name in candidate.edit.files.values()))
        self._add({"candidates": encode(candidates)})

    def add_trial(self, attempt: int, trial: Trial, profile: Profile | None = None) -> None:
        self._add({"trial": encode(replace(trial, index=attempt))} | ({"measured": encode(profile)} if profile else {}))

    def add_check(self, attempt: int, check: Check) -> None:
        self._add({"attempt": attempt, "check": encode(check)})

    def add_study(self, attempt: int, profile: Profile) -> None:
        self._add({"attempt": attempt, "study": encode(profile)})

    def add_suggestions(self, key: str, suggestions: Suggestions) -> None:
        self._add({"consultation": key, "suggestions": encode(suggestions)})

    def add_answer(self, key: str, answer: object) -> None:
        self._add({"errand": key, "answer": encode(answer)})

    def add_question(self, question: Question) -> None:
        self._add({"question": encode(question)})

    def add_reply(self, reply: Reply) -> None:
        self._add({"reply": encode(reply)})

    def add_endpoint(self, fingerprint: str) -> None:
        self._add({"endpoint": fingerprint})

    def withdraw(self, questions: Sequence[str]) -> None:
        """They can then be put again. What they cost still counts."""
        self._add({"withdrawn": list(questions)})

    def add_verdict(self, attempt: int, verdict: Verdict) -> None:
        self._add({"attempt": attempt, "verdict": encode(verdict)})

    def add_selection(self, selection: Selection) -> None:
        self._add({"selection": encode(selection)})

    def add_seconds(self, seconds: float) -> None:
        self._add({"seconds": seconds})

    def _add(self, entry: dict[str, Any]) -> None:
        with self._lock:
            self._folder.append(entry)
            self._replay(entry)

    def _replay(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"profile": profile}:
                self._start_over(decode(Profile, profile))
            case {"candidates": candidates}:
                step = self._attempts[-1].step + 1 if self._attempts else 0
                for candidate in candidates:
                    self._begin(decode(Candidate, candidate), step)
            case {"trial": encoded}:
                trial = decode(Trial, encoded)
                self._update(trial.index, trial=trial, profile=decode(Profile, entry.get("measured")))
            case {"attempt": attempt, "check": check}:
                self._checked(attempt, decode(Check, check))
            case {"attempt": attempt, "study": profile}:
                self._studies[attempt] = decode(Profile, profile)
            case {"consultation": key, "suggestions": suggestions}:
                self._suggestions[key] = decode(Suggestions, suggestions)
            case {"errand": key, "answer": answer}:
                self._answers[key] = answer
            case {"question": question}:
                self._exchanges[question["id"]] = Exchange(decode(Question, question))
            case {"reply": reply}:
                self._exchanges[reply["id"]] = replace(self._exchanges[reply["id"]], reply=decode(Reply, reply))
            case {"endpoint": fingerprint}:
                self.endpoint = fingerprint
            case {"withdrawn": questions}:
                replies = (self._exchanges.pop(name).reply for name in questions)
                self._wasted = sum((each.usage for each in replies if each), self._wasted)
            case {"attempt": attempt, "verdict": verdict}:
                self.verdicts[attempt] = decode(Verdict, verdict)
            case {"selection": selection}:
                self._selections.append(decode(Selection, selection))
            case {"seconds": seconds}:
                self.seconds += seconds

    def _start_over(self, profile: Profile) -> None:
        """Replies were paid for, so the candidates stay where there are any, and are measured again."""
        kept = self._attempts if self._exchanges else []
        self._profile, self._attempts, self._studies, self._selections, self.verdicts = profile, [], {}, [], {}
        self._suggestions, self._answers = {}, {}
        for attempt in kept:
            self._begin(attempt.candidate, attempt.step)

    def _begin(self, candidate: Candidate, step: int) -> None:
        self._attempts.append(Attempt(candidate, step))
        if candidate.fault:
            self._checked(len(self._attempts) - 1, Check((Gate(NAMES[0], "failed", candidate.fault),)))

    def _checked(self, attempt: int, check: Check) -> None:
        trial = Trial(attempt, "failed", check.obstacle.detail) if check.obstacle else None
        travelled = self._attempts[attempt].travelled or check.away
        self._update(attempt, check=check, trial=trial, travelled=travelled)

    def _update(self, attempt: int, **facts: Any) -> None:
        self._attempts[attempt] = replace(self._attempts[attempt], **facts)
