"""The judge's state for one subject: its inputs, its runners, and what the baseline is known to do."""

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.jobs.codec import decode
from kernelopt.jobs.pins import thinned
from kernelopt.jobs.records import Binary, Edit, Launch, Subject, pins_of
from kernelopt.worker.adapters import launches, roles
from kernelopt.worker.host import Host
from kernelopt.worker.judge import transfer
from kernelopt.worker.judge.domain import Domain
from kernelopt.worker.judge.inputs import Inputs, Workload
from kernelopt.worker.judge.recorded import RecordedWorkload
from kernelopt.worker.judge.runners import Abandon, Compilers, Fault, Runner, Spares, never
from kernelopt.worker.judge.seat import Seat
from kernelopt.worker.mailbox import Mailbox
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay.reading import replay_of

MOST_COMPILERS = 16
GATE_RUNNERS = 5  # one for each of gates 1-3, and two for gate 4
MOST_INTERPRETERS = 6
LARGE_SHARE = 1 / 48  # of the card, from which inputs are held by one runner at a time


@dataclass(frozen=True)
class Trace:
    """The launches of a call, with their compilation under way."""

    launches: list[Launch]
    builds: list[Future[Binary]]
    torch_calls: dict[str, int]
    cut_short: str | None  # why there may be more launches than these
    disorder: str | None

    def compiled(self) -> list[Launch]:
        pairs = zip(self.launches, self.builds, strict=True)
        return [dataclasses.replace(launch, binary=build.result()) for launch, build in pairs]


class Session(Seat):
    def __init__(self, subject: Subject, host: Host) -> None:
        super().__init__(subject, host)
        self._large_bytes = self.card_bytes * LARGE_SHARE
        self._holders: set[Runner] = set()  # of large inputs
        self._sharing: set[Runner] = set()

        for files in (subject.files, subject.promoted, subject.counting):
            host.files.lay_out(files)
        # With a GPU, two cores are left to the judge and to the runner that is being timed.
        cores = min(MOST_COMPILERS, max(host.machine.cpus - 2 * self.gpu, min(host.machine.cpus, 2)))
        self.compilers = Compilers(lambda: self.runner("compiler"), cores)
        self._spares = Spares(lambda: self.runner(self.role))
        # A package can take seconds to import, so all who may share the baseline's code import it at once.
        self._baseline_runner = self._spares.begin("load", noting_effects=self.gpu, edit=Edit())
        self._interpreters = Spares(lambda: self.runner("interpreter"))
        self._tracers = Spares(lambda: self.runner("compiler"))
        self._bench_runner = (self._spares if self.gpu else self._tracers).begin(
            "load", noting_effects=True, edit=Edit()
        )
        self.compilers.prestart(cores if self.gpu else 1)
        roles.assume(self.role, self.arch, self.gpu)
        self._mailbox = Mailbox.create(self.device, host.files.scratch)
        self.programs = Programs(subject, host.files, launches.refused)
        self.replay = replay_of(subject, host.files)
        given = (subject, self.programs, self.device)
        self.workload = RecordedWorkload(*given, self.replay) if self.replay else Workload(*given)

        before = set(sys.modules)
        with roles.surroundings():  # the first import of the user's code, which others should not have to wait for
            self.domain = Domain(subject, self.programs)
        with roles.surroundings(), self.leased():
            self.calls = self.workload.originals(self.seed("originals"))
            for inputs in self.calls:
                if not inputs.hollow:
                    self.domain.require(inputs)
        self._libraries = [name for name in sys.modules if name not in before and not self.programs.owns(name)]
        self.baseline = Edit()  # pinned to its autotuners' choices once it has run
        self._kept: list[Runner] = []
        if not self.gpu:
            self._tracers.prestart(1, self._libraries)

    @property
    def baseline_runner(self) -> Runner:
        return self._baseline_runner.result()

    @property
    def bench_runner(self) -> Runner:
        """Traces and times the baseline and the tuner's own edits of it, and nothing else."""
        return self._bench_runner.result()

    def close(self) -> None:
        self.baseline_runner.stop()
        self.bench_runner.stop()
        for runner in self._kept:
            runner.stop()
        self.compilers.close()
        for spares in (self._spares, self._interpreters, self._tracers):
            spares.close()
        self.programs.close()

    def keep(self, runner: Runner) -> Runner:
        """For one that outlives its job."""
        self._kept.append(runner)
        return runner

    def prestart(self) -> None:
        """The runners that the gates will take."""
        self._spares.prestart(GATE_RUNNERS if self.gpu else 2, self._libraries)
        if self.gpu:
            self._prestart_interpreters()
        else:
            self._tracers.prestart(1, self._libraries)

    def _prestart_interpreters(self) -> None:
        self._interpreters.prestart(min(max(self.host.machine.cpus // 2, 1), MOST_INTERPRETERS), self._libraries)

    def settle(self) -> None:
        self._spares.settle()

    def fresh_runner(self) -> Runner:
        return self._restrained(self._spares.take())

    def fresh_tracer(self) -> Runner:
        """Tracing needs the compiler's view of a launch, which the interpreter does not have."""
        return self.fresh_runner() if self.gpu else self._restrained(self._tracers.take())

    def fresh_interpreters(self) -> list[Future[Runner]]:
        """For a machine with a GPU. The candidate has been through gate 1, and is restrained there."""
        self._prestart_interpreters()
        return self._interpreters.take_all()

    def _restrained(self, runner: Runner) -> Runner:
        """A candidate may do to its surroundings what the baseline does, and no more."""
        if self.subject.terms.side_effects:
            return runner
        # Whichever of the two it is, it has been through the whole workload for the profile.
        witness = self.baseline_runner if self.gpu else self.bench_runner
        return runner.instruct("watch_effects", allowed=self.once("effects", lambda: witness.ask("effects")))

    def is_large(self, inputs: Inputs) -> bool:
        return sum(inputs.packed.sizes) > self._large_bytes

    def make_room(self, inputs: Inputs, user: Runner | None = None) -> None:
        """Before large inputs are used, all but their user give back the memory that they hold."""
        if not self.is_large(inputs):
            return
        for runner in self._holders - self._sharing - {user}:
            self._holders.remove(runner)
            if runner.alive:
                runner.staged = None
                with contextlib.suppress(Fault):
                    runner.ask("release")
        self._holders.update([user] if user else [])
        gc.collect()
        torch.cuda.empty_cache()

    @contextlib.contextmanager
    def side_by_side(self, runners: Iterable[Runner]) -> Iterator[None]:
        """These keep their inputs, however large."""
        self._sharing = set(runners)
        try:
            yield
        finally:
            self._sharing = set()

    def stage(self, runner: Runner, inputs: Inputs) -> None:
        if runner.staged is not inputs:
            self.make_room(inputs, runner)
            transfer.stage(runner, self._mailbox, inputs)

    def trace(
        self,
        runner: Runner,
        edit: Edit,
        inputs: Inputs,
        every_config: bool = False,
        abandon: Abandon = never,
        limit_s: float | None = None,
        untouched: Collection[str] = (),
    ) -> Trace:
        """`limit_s` is for each compilation. The configs of `untouched` kernels are thinned."""
        with self.leased():
            self.stage(runner, inputs)
            found = runner.ask("trace", edit=edit, every_config=every_config)
        made = [(decode(Launch, launch), order) for launch, order in found["launches"]]
        wanted = thinned((pins_of([launch]) for launch, _ in made), untouched)
        made = [(launch, order) for launch, order in made if not launch.config or pins_of([launch]) in wanted]
        return Trace(
            [launch for launch, _ in made],
            [self.compilers.submit(edit, order, limit_s or runner.timeout_s, abandon) for _, order in made],
            found["torch_calls"],
            found["cut_short"],
            found["disorder"],
        )

    def call(self, runner: Runner, edit: Edit, inputs: Inputs, **how: Any) -> list[Launch]:
        """`how` is as the runner's own call() takes it."""
        with self.leased():
            self.stage(runner, inputs)
            made = runner.ask("call", edit=edit, **how)
        return [decode(Launch, launch) for launch in made]

    def fetch(self, runner: Runner, inputs: Inputs) -> dict[str, Any]:
        with self.leased():
            self.make_room(inputs, runner)
            return transfer.fetch(runner, self._mailbox, inputs, self.device)

    def observe(self, runner: Runner, edit: Edit, inputs: Inputs, **how: Any) -> dict[str, Any]:
        with self.leased():
            self.call(runner, edit, inputs, **how)
            return self.fetch(runner, inputs)
