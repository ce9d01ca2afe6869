"""Optimize a target, and apply the result."""

from dataclasses import dataclass

from kernelopt import __version__
from kernelopt.commands.presenter import Presenter
from kernelopt.errors import KernelOptError
from kernelopt.gates.own_tests import own_tests
from kernelopt.jobs.codec import encode
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Profile
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.search.budget import Budget
from kernelopt.search.driver import Search
from kernelopt.search.journal import Journal
from kernelopt.search.result import Result
from kernelopt.settings import Settings
from kernelopt.store.index import Store
from kernelopt.targets.base import Request, Target
from kernelopt.targets.load import load_target
from kernelopt.targets.snapshot import write
from kernelopt.tuner.tuner import Tuner


@dataclass(frozen=True)
class Optimization:
    result: Result
    target: Target
    profile: Profile

    @property
    def content(self) -> bytes:
        """The whole resulting file: the baseline's, where that was kept."""
        subject = self.target.subject
        return self.target.blobs[(subject.files | self.result.files)[subject.path]]

    def apply(self) -> None:
        if outdated := self.target.snapshot.outdated():
            raise KernelOptError(f"{outdated} has changed since the result was verified, so it was not applied")
        for path, name in self.result.files.items():
            write(self.target.snapshot.origins[path], self.target.blobs[name])


def optimize(request: Request, settings: Settings, control: Control) -> Optimization:
    budget = Budget(settings.budget, control)
    target = load_target(request, settings, needs_kernel=True)
    store = Store(settings.root)
    with Worker.local(settings.python, target.blobs, control) as worker:
        manifest = {"kernelopt": __version__, "name": request.name, "subject": encode(target.subject)}
        folder = store.begin_run(target.label, manifest)
        folder.keep(target.blobs, TakeProfile(target.subject).hashes())
        journal, tests = Journal(folder, target.blobs), own_tests(target, settings, control)
        result = Search(target, Tuner(target, warn=control.progress), worker, journal, budget, tests).run()
        present = Presenter(target, request, settings, folder).result
        store.finish_run(folder, encode(present(result, portable=True)))
    return Optimization(present(result, portable=False), target, journal.history.profile)
