"""The journal of a search: each step is on disk before the next is taken, and the history is read back from it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from kernelopt.gates.verdict import Verdict
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.records import Machine, Profile, Trial
from kernelopt.search.proposer import Attempt, Candidate, History, Pending
from kernelopt.store.runs import RunFolder


class Journal:
    def __init__(self, folder: RunFolder, blobs: Blobs) -> None:
        self._folder, self._blobs = folder, blobs
        self._profile: Profile | None = None
        self._attempts: list[Attempt] = []
        self.verdicts: dict[int, Verdict] = {}  # by attempt, in the order they were reached
        for entry in folder.recover_entries():
            self._replay(entry)
        if self._attempts:
            folder.load_files(blobs)

    @property
    def run(self) -> str:
        return self._folder.id

    @property
    def history(self) -> History:
        assert self._profile is not None
        return History(self._profile, tuple(self._attempts))

    def holds_timings_like(self, machine: Machine) -> bool:
        seen = self._profile.machine if self._profile else None
        return seen is not None and (seen.gpu, seen.torch, seen.triton) == (machine.gpu, machine.torch, machine.triton)

    def add_profile(self, profile: Profile) -> None:
        """Starts the history anew: what was timed before cannot be compared with what follows."""
        self._add({"profile": encode(profile)})

    def add_candidates(self, candidates: Sequence[Candidate]) -> None:
        self._folder.keep(self._blobs, (name for candidate in candidates for name in candidate.edit.files.values()))
        self._add({"candidates": encode(candidates)})

    def add_trial(self, attempt: int, trial: Trial) -> None:
        self._add({"trial": encode(dataclasses.replace(trial, index=attempt))})

    def add_pending(self, pending: Pending) -> None:
        self._add({"pending": encode(pending)})

    def add_verdict(self, attempt: int, verdict: Verdict) -> None:
        self._add({"attempt": attempt, "verdict": encode(verdict)})

    def _add(self, entry: dict[str, Any]) -> None:
        self._folder.append(entry)
        self._replay(entry)

    def _replay(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"profile": profile}:
                self._profile, self._attempts, self.verdicts = decode(Profile, profile), [], {}
            case {"candidates": candidates}:
                step = self._attempts[-1].step + 1 if self._attempts else 0
                self._attempts += [Attempt(decode(Candidate, candidate), step) for candidate in candidates]
            case {"trial": encoded}:
                trial = decode(Trial, encoded)
                self._attempts[trial.index] = dataclasses.replace(self._attempts[trial.index], trial=trial)
            case {"attempt": attempt, "verdict": verdict}:
                self.verdicts[attempt] = decode(Verdict, verdict)
