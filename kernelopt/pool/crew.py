"""Several workers on cards of one model, which take the place of one. A lost one costs only the job in its hands."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from kernelopt.errors import KernelOptError
from kernelopt.jobs.kinds import Describe, Job, OnSubject, ProfileEdit, Screen, TakeProfile, Trials
from kernelopt.jobs.records import Machine, Profile, Subject, Trial
from kernelopt.pool.base import WorkerLost
from kernelopt.pool.calibration import Calibrated
from kernelopt.pool.connection import POLL_S
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker

R = TypeVar("R")
TRIES = 3  # a job that has lost this many workers is probably the cause


@dataclass(eq=False)
class _Member:
    worker: Worker
    baseline: Profile | None = None  # on its own card
    busy: bool = False


class _Either(threading.Event):
    """Set by itself, or with the other."""

    def __init__(self, other: threading.Event) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or self._other.is_set()


class Crew:
    """For one subject. Work starts with the first worker, and the others join when they have run the baseline."""

    def __init__(self, hire: Callable[[Control], Worker], size: int, control: Control) -> None:
        self._hire, self._say, self._excuse = hire, control.progress, control.excused_s.append
        self._control = Control(lambda note: None if self._members else self._say(note), abort=_Either(control.abort))
        self._changed = threading.Condition()
        self._members: list[_Member] = []
        self._hiring: list[threading.Thread] = []
        self._failure: KernelOptError = WorkerLost("no worker could be started")
        self._machine: Machine | None = None
        self._subject: Subject | None = None
        self._reference: Profile | None = None  # the baseline that the search knows
        self._recruit(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.abort.set()
        for thread in self._hiring:
            thread.join()
        with ThreadPoolExecutor() as threads:
            threads.map(lambda member: member.worker.close(), self._members)

    @property
    def width(self) -> int:
        return max(len(self._members), 1)

    def run(self, job: Job[R]) -> R:
        def on(member: _Member) -> R:
            found = (self._calibrated(member, job.subject) if isinstance(job, ProfileEdit) else member.worker).run(job)
            if isinstance(job, TakeProfile) and isinstance(found, Profile):
                member.baseline = self._reference = found
            return found

        return self._on_any(job, on)

    def stream(self, job: Trials, enough: Callable[[], bool] = lambda: False) -> Iterator[Trial]:
        """Only a screening is spread. Times that are compared as they stand all come from one card."""
        if isinstance(job, Screen):
            return self._spread(job, enough)
        return iter(self._on_any(job, lambda member: list(member.worker.stream(job, enough))))

    def _on_any(self, job: object, work: Callable[[_Member], R]) -> R:
        for tries_left in reversed(range(TRIES)):
            with self._taking(job, 1) as (member,):
                began = time.monotonic()
                try:
                    return work(member)
                except WorkerLost as error:
                    self._lose(member, error, tries_left)
                    self._excuse(time.monotonic() - began)
        raise AssertionError("the last loss is raised")

    def _spread(self, job: Screen, enough: Callable[[], bool]) -> Iterator[Trial]:
        left, stop = dict.fromkeys(range(len(job.edits))), threading.Event()
        trials: queue.Queue[Trial | None] = queue.Queue()

        def screen(member: _Member, share: Sequence[int], tries_left: int) -> bool:
            """Whether the worker was lost."""
            try:
                part = replace(job, edits=tuple(job.edits[index] for index in share))
                for trial in self._calibrated(member, job.subject).stream(part, lambda: stop.is_set() or enough()):
                    trials.put(replace(trial, index=share[trial.index]))
            except WorkerLost as error:
                self._lose(member, error, tries_left)
                return True
            finally:
                trials.put(None)
            return False

        for tries_left in reversed(range(TRIES)):
            with self._taking(job, len(left)) as members, ThreadPoolExecutor(len(members)) as threads:
                began = time.monotonic()
                shares = [list(left)[place :: len(members)] for place in range(len(members))]
                parts = [threads.submit(screen, *each, tries_left) for each in zip(members, shares, strict=True)]
                try:
                    for trial in (trial for _ in parts for trial in iter(trials.get, None)):
                        del left[trial.index]
                        yield trial
                except BaseException:
                    stop.set()
                    raise
            lost = [part.result() for part in parts]
            if not (any(lost) and left):
                return
            self._excuse(time.monotonic() - began)

    def _calibrated(self, member: _Member, subject: Subject) -> Calibrated:
        member.baseline = member.baseline or member.worker.run(TakeProfile(subject))
        self._reference = self._reference or member.baseline
        return Calibrated(member.worker, member.baseline, self._reference)

    @contextlib.contextmanager
    def _taking(self, job: object, most: int) -> Iterator[list[_Member]]:
        """Those that are free, the longest serving first, since they know most of the baseline."""
        with self._changed:
            self._subject = job.subject if isinstance(job, OnSubject) else self._subject
            while not (free := [member for member in self._members if not member.busy][: max(most, 1)]):
                self._control.carry_on()
                if not self._members and not any(thread.is_alive() for thread in self._hiring):
                    raise self._failure
                began, has_none = time.monotonic(), not self._members
                self._changed.wait(POLL_S)
                self._excuse((time.monotonic() - began) * has_none)
            for member in free:
                member.busy = True
        try:
            yield free
        finally:
            for member in free:
                member.busy = False

    def _lose(self, member: _Member, error: WorkerLost, tries_left: int) -> None:
        member.worker.close()
        with self._changed:
            self._members.remove(member)
            if not tries_left:
                raise error
            self._say(f"warning: {error}; its job goes to another worker")
            self._recruit(1)

    def _recruit(self, count: int) -> None:
        for _ in range(count):
            self._hiring.append(thread := threading.Thread(target=self._join, daemon=True))
            thread.start()

    def _join(self) -> None:
        try:
            with contextlib.ExitStack() as unless_it_joins:
                member = _Member(unless_it_joins.enter_context(self._hire(self._control)))
                self._require_alike(member.worker.run(Describe()))
                while self._members and not self._subject:
                    self._control.carry_on()
                    time.sleep(POLL_S)
                if self._subject:
                    member.baseline = member.worker.run(TakeProfile(self._subject))
                unless_it_joins.pop_all()
        except KernelOptError as error:
            self._failure = error if self._machine is None else WorkerLost(f"no other worker could go on: {error}")
            if self._members and not self._control.abort.is_set():
                self._say(f"warning: a worker is left out: {error}")
            return
        with self._changed:
            self._members.append(member)
            if self._members[1:]:
                self._say(f"{len(self._members)} workers")
            self._changed.notify_all()

    def _require_alike(self, machine: Machine) -> None:
        self._machine = self._machine or machine
        theirs, ours = (
            f"{each.gpu or 'no GPU'}, torch {each.torch} and Triton {each.triton}" for each in (machine, self._machine)
        )
        if theirs != ours:
            raise KernelOptError(f"it has {theirs}, and the run is on {ours}")
