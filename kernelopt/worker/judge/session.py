"""The judge's state for one subject: its inputs, its runners, and what the baseline is known to do."""

import contextlib
import dataclasses
import functools
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch

from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.records import Binary, Edit, Launch, Pins, Subject
from kernelopt.worker.adapters import launches, roles
from kernelopt.worker.guards import POISON
from kernelopt.worker.host import Host
from kernelopt.worker.judge.inputs import Inputs, Workload
from kernelopt.worker.judge.runners import Abandon, Compilers, Runner, Spares, never
from kernelopt.worker.lease import lease, lease_file
from kernelopt.worker.mailbox import Mailbox
from kernelopt.worker.programs import Programs

T = TypeVar("T")
# The shared memory that one block may ask for, by architecture. Consumer and embedded chips have the default.
SHARED_KB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227}
DEFAULT_SHARED_KB = 99
MOST_COMPILERS = 16
GATE_RUNNERS = 5  # one for each of gates 1-3, and two for gate 4


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


def pins_of(launches: list[Launch]) -> Pins:
    return {launch.kernel: launch.config for launch in launches if launch.config}


@dataclass(frozen=True)
class Trace:
    """The launches of a call, with their compilation under way."""

    launches: list[Launch]
    builds: list[Future[Binary]]
    torch_calls: dict[str, int]
    cut_short: str | None  # why there may be more launches than these

    def compiled(self) -> list[Launch]:
        pairs = zip(self.launches, self.builds, strict=True)
        return [dataclasses.replace(launch, binary=build.result()) for launch, build in pairs]


class Session:
    def __init__(self, subject: Subject, host: Host) -> None:
        self.subject, self.host = subject, host
        self.gpu = host.machine.gpu is not None
        self.device = "cuda" if self.gpu else "cpu"
        card: Any = torch.cuda.get_device_properties(0) if self.gpu else None
        self._lease_file = lease_file(str(card.uuid)) if card else None
        self._leased = False
        arch = host.machine.arch or subject.arch
        limit = card.shared_memory_per_block_optin if card else SHARED_KB.get(arch, DEFAULT_SHARED_KB) << 10
        self._greeting = {"subject": encode(subject), "arch": arch, "gpu": self.gpu, "shared_limit": limit}
        role = "gpu" if self.gpu else "interpreter"

        for files in (subject.files, subject.promoted, subject.counting):
            host.files.lay_out(files)
        # With a GPU, two cores are left to the judge and to the runner that is being timed.
        cores = min(MOST_COMPILERS, max(host.machine.cpus - 2 * self.gpu, min(host.machine.cpus, 2)))
        self.compilers = Compilers(lambda: self.runner("compiler"), cores)
        self._spares = Spares(lambda: self.runner(role))
        # A package can take seconds to import, so all who may share the baseline's code import it at once.
        self._baseline_runner = self._spares.begin("load", edit=Edit())
        self._bench_runner = self._spares.begin("load", edit=Edit()) if self.gpu else None
        if self.gpu:
            self.compilers.prestart()
        roles.assume(role, arch, self.gpu)
        self._mailbox = Mailbox(self.device)
        self.programs = Programs(subject, host.files, launches.refused)
        self.workload = Workload(subject, self.programs, self.device)

        before = set(sys.modules)
        with roles.surroundings(), self.leased():
            self.calls = self.workload.originals(fresh_seed())
        self._libraries = [name for name in sys.modules if name not in before and not self.programs.owns(name)]
        self.baseline = Edit()  # pinned to its autotuners' choices once it has run
        self._found: dict[str, Any] = {}

    @property
    def baseline_runner(self) -> Runner:
        return self._baseline_runner.result()

    @functools.cached_property
    def bench_runner(self) -> Runner:
        """Traces and times the baseline and the tuner's own edits of it, and nothing else."""
        return self._bench_runner.result() if self._bench_runner else self.runner("compiler")

    def close(self) -> None:
        self.baseline_runner.stop()
        self.bench_runner.stop()
        self.compilers.close()
        self._spares.close()
        self.programs.close()

    def once(self, key: str, find: Callable[[], T]) -> T:
        """For what is found out about the baseline, which holds for every candidate."""
        if key not in self._found:
            self._found[key] = find()
        return cast(T, self._found[key])

    def runner(self, role: str) -> Runner:
        return Runner(self.host.nursery, role, self._greeting, self.subject.timeout_s)

    def prestart(self, count: int) -> None:
        self._spares.prestart(count, self._libraries)

    def settle(self) -> None:
        self._spares.settle()

    def fresh_runner(self) -> Runner:
        return self._spares.take()

    def fresh_tracer(self) -> Runner:
        """Tracing needs the compiler's view of a launch, which the interpreter does not have."""
        return self.fresh_runner() if self.gpu else self.runner("compiler")

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        if self._lease_file is None or self._leased:
            yield
            return
        with lease(self._lease_file, lambda: self.host.note("waiting for another KernelOPT run to leave the GPU")):
            self._leased = True
            try:
                yield
            finally:
                self._leased = False

    def stage(self, runner: Runner, inputs: Inputs) -> None:
        if runner.staged is inputs:
            return
        packed = inputs.packed
        if not inputs.hollow:
            self._mailbox.reserve(packed.sizes, self.host.files.scratch)
            self._mailbox.put(packed)
        runner.ask(
            "stage", layout=packed.layout, sizes=packed.sizes, address=None if inputs.hollow else self._mailbox.address
        )
        runner.staged = inputs

    def trace(
        self, runner: Runner, edit: Edit, inputs: Inputs, every_config: bool = False, abandon: Abandon = never
    ) -> Trace:
        with self.leased():
            self.stage(runner, inputs)
            found = runner.ask("trace", edit=edit, every_config=every_config)
        return Trace(
            [decode(Launch, launch) for launch, _ in found["launches"]],
            [self.compilers.submit(edit, order, runner.timeout_s, abandon) for _, order in found["launches"]],
            found["torch_calls"],
            found["cut_short"],
        )

    def call(
        self,
        runner: Runner,
        edit: Edit,
        inputs: Inputs,
        poison: int | None = POISON,
        autotune: bool = False,
        step_limit: int | None = None,
    ) -> list[Launch]:
        with self.leased():
            self.stage(runner, inputs)
            made = runner.ask("call", edit=edit, poison=poison, autotune=autotune, step_limit=step_limit)
        return [decode(Launch, launch) for launch in made]

    def fetch(self, runner: Runner) -> dict[str, Any]:
        """The outputs, the inputs and any gradients, as the runner's last call left them."""
        with self.leased():
            sizes = runner.ask("measure_results")
            self._mailbox.reserve(sizes, self.host.files.scratch)
            observed = self._mailbox.take(runner.ask("fetch", address=self._mailbox.address), sizes).unpack()
        return dict(observed)

    def observe(self, runner: Runner, edit: Edit, inputs: Inputs, **how: Any) -> dict[str, Any]:
        with self.leased():
            self.call(runner, edit, inputs, **how)
            return self.fetch(runner)
