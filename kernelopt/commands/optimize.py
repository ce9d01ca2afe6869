"""Optimize a target, or go on with a run."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.commands.manifest import Manifest, Team, read_manifest
from kernelopt.commands.presenter import Presenter
from kernelopt.commands.proposers import agents_for, tuner_for
from kernelopt.commands.reaching import open_model
from kernelopt.commands.repeat import resume_command
from kernelopt.commands.workers import open_pool
from kernelopt.errors import KernelOptError
from kernelopt.gates.own_tests import own_tests
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import encode
from kernelopt.jobs.kinds import Describe, TakeProfile
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Profile
from kernelopt.llm import batch
from kernelopt.pool.base import Pool, WorkerLost
from kernelopt.pool.control import Control
from kernelopt.search.asking import Asking, dead_ends
from kernelopt.search.budget import Budget
from kernelopt.search.driver import Search
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import BASELINE
from kernelopt.search.result import Result
from kernelopt.settings import TOKEN_BUDGET, Settings
from kernelopt.store.cleaning import keep_within
from kernelopt.store.index import Store
from kernelopt.store.lessons import recall, remember
from kernelopt.store.runs import RunFolder
from kernelopt.system.spelling import relative_path
from kernelopt.targets.base import Request, Target
from kernelopt.targets.load import load_target
from kernelopt.targets.stored import stored


@dataclass(frozen=True)
class Optimization:
    result: Result
    target: Target
    profile: Profile
    name: str  # of its run, as `resume` takes it in the current folder
    requests: tuple[str, ...] = ()  # the lines of its batch file

    @property
    def content(self) -> bytes:
        """The whole resulting file: the baseline's, where that was kept."""
        subject = self.target.subject
        return self.target.blobs[(subject.files | self.result.files)[subject.path]]

    @property
    def file(self) -> Path:
        return self.target.snapshot.origins[self.target.subject.path]


def optimize(request: Request, settings: Settings, control: Control) -> Optimization:
    began, target = time.monotonic(), load_target(request, settings, needs_kernel=True)
    seconds = settings.seconds(with_model=settings.llm is not None, compiles=target.subject.model)
    budget = Budget(seconds, replace(control, excused_s=[]), began)
    store, team = Store(settings.root), None
    if settings.llm:
        tokens = settings.token_budget or TOKEN_BUDGET
        team = Team(settings.llm, settings.llm_batch, tokens, settings.effort, recall(store))
    elif settings.llm_batch:
        raise KernelOptError("a batch file names its model: add --llm MODEL")
    manifest = Manifest(
        stored(target, request, settings.root),
        team,
        settings.test_command is not None,
        kernels_only=settings.kernels_only,
    )
    with open_model(team, settings, None):  # so that a missing key stops the command before it makes a run
        keep_within(store, settings.store_mb, control.progress)
        files = {name: target.blobs[name] for name in TakeProfile(target.subject).hashes()}
        folder = store.begin_run(target.label, encode(manifest), files)
    with folder.claimed():
        return _go_on(folder, manifest, Journal(folder, target.blobs), settings, budget, remeasure=True)


def resume(
    run: str,
    replies: Sequence[Path],
    settings: Settings,
    control: Control,
    remeasure: bool = False,
    ask_again: bool = False,
    reply_tokens: int | None = None,
) -> Optimization:
    """The run keeps its own seed and terms. `--llm` makes it ask an endpoint, and `--llm-batch` write a file."""
    folder = Store(settings.root).folder(run)
    manifest, blobs = read_manifest(folder), Blobs()
    if team := manifest.agents:
        in_files = settings.llm_batch or (team.batch and not settings.llm)
        team = replace(
            team,
            model=settings.llm or team.model,
            batch=in_files,
            token_budget=settings.token_budget or team.token_budget,
            effort=replace(team.effort, reply_tokens=reply_tokens or team.effort.reply_tokens),
        )
    elif settings.llm or settings.llm_batch or replies or ask_again:
        raise KernelOptError(f"run {folder.id} has no agents: start one that has with `kernelopt optimize --llm MODEL`")
    if manifest.tested and settings.test_command is None:
        raise KernelOptError(f"gate 3 of run {folder.id} ends with your tests: give its --test-command again")
    budget = Budget(settings.seconds(team is not None, manifest.source.subject.model), replace(control, excused_s=[]))
    with folder.claimed():
        folder.load_files(blobs)
        journal = Journal(folder, blobs)
        if ask_again:
            journal.withdraw(withdrawn := dead_ends(journal.exchanges))
            control.progress(f"the run ended on {counted(len(withdrawn), 'request')} to repeat")
        for path in replies:
            _take_replies(path, journal, control)
        return _go_on(folder, replace(manifest, agents=team), journal, settings, budget, remeasure or team is None)


def _take_replies(path: Path, journal: Journal, control: Control) -> None:
    wanted = journal.unanswered
    replies, warnings = batch.read_replies(path, journal.run, wanted)
    for reply in replies:
        journal.add_reply(reply)
    for warning in warnings:
        control.progress(f"warning: {warning}")
    control.progress(f"{path.name} answers {len(replies)} of the {len(wanted)} open requests of run {journal.run}")


def _go_on(
    folder: RunFolder, manifest: Manifest, journal: Journal, settings: Settings, budget: Budget, remeasure: bool
) -> Optimization:
    control, team, store, source = budget.control, manifest.agents, Store(settings.root), manifest.source
    if journal.machine and journal.machine.arch:
        source = replace(source, subject=replace(source.subject, arch=journal.machine.arch))
    target, settings = source.target(settings.root, journal.blobs), settings.of_run(source.subject)
    agents = team and agents_for(target, manifest, team, folder.id, budget)
    name = folder.id if folder.path.parent == (store.path / "runs").resolve() else relative_path(folder.path)
    again = functools.partial(resume_command, name, settings)
    with (
        _resumable(again),
        open_model(team, settings, journal) as model,
        _worker(journal, settings, control, remeasure) as worker,
    ):
        asking = Asking(journal, control, model, team.token_budget if team else math.inf)
        proposer, tests = agents or tuner_for(target, manifest, budget), own_tests(target, settings, control)
        result = Search(target, proposer, worker, journal, budget, asking, tests, again).run()
    if agents:
        remember(store, agents.learned(journal.history))
    lines = batch.request_lines(folder.id, team.model, asking.open) if team and team.batch else []
    folder.set_requests(lines)
    present = Presenter(target, source.request(settings.root), settings, folder).result
    store.finish_run(folder, encode(present(result, portable=True)))
    profile = journal.history.studies.get(BASELINE, journal.history.profile)
    return Optimization(present(result, portable=False), target, profile, name, tuple(lines))


@contextlib.contextmanager
def _resumable(again: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except WorkerLost as error:
        raise WorkerLost(f"{str(error).rstrip('.')}; `{again()}` goes on from here") from error


@contextlib.contextmanager
def _worker(journal: Journal, settings: Settings, control: Control, remeasure: bool) -> Iterator[Pool]:
    """A laptop's own GPU must not take the place of the card that the run is for."""
    home = journal.machine
    with open_pool(settings, journal.blobs, control, for_a_search=True) as worker:
        here = worker.run(Describe()) if home and home.gpu and not remeasure else None
        if not (home and here and here.gpu) or journal.holds_timings_like(here):
            yield worker
            return
    control.progress(
        f"the run's timings are from {home.gpu} with torch {home.torch} and Triton {home.triton}, "
        "so nothing is timed here; --remeasure times everything again on this GPU"
    )
    with open_pool(settings, journal.blobs, control, gpu=False) as worker:
        yield worker
