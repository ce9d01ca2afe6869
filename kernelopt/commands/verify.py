"""Take someone's own edit through the gates."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from kernelopt.commands.repeat import repeat_command, target_argument
from kernelopt.commands.workers import open_pool
from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.gates.evidence import renamed
from kernelopt.gates.own_tests import own_tests
from kernelopt.gates.verdict import Verdict
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Terms
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.between import change_between
from kernelopt.targets.change import same_text
from kernelopt.targets.edited import Edited, load_edited, load_export
from kernelopt.targets.model import is_export
from kernelopt.targets.since import change_since


@dataclass(frozen=True)
class Verification:
    """Its paths are the user's."""

    verdict: Verdict
    seed: int
    terms: Terms
    changed: tuple[str, ...]
    notes: tuple[str, ...]
    against: str | None  # the baseline's commit
    repeat: str | None  # for a rejection


def verify(baseline: Request, candidate: Path, settings: Settings, control: Control) -> Verification:
    if candidate.is_file() and is_export(candidate.read_bytes()):
        edited = load_export(baseline, candidate, settings)
    else:
        edited = load_edited(change_between(baseline, candidate, settings.root), baseline, settings)
    return _verify(edited, baseline, [str(candidate)], settings, control)


def verify_against(revision: str, request: Request, settings: Settings, control: Control) -> Verification:
    edited = load_edited(change_since(revision, request, settings.root), request, settings)
    return _verify(edited, request, [], settings, control)


def _verify(edited: Edited, request: Request, more: list[str], settings: Settings, control: Control) -> Verification:
    """Gates 1-3 decide, and must have been run."""
    target, change = edited.target, edited.change
    control.progress(f"profiling {target.label}")
    with open_pool(settings, target.blobs, control) as worker:
        profile = worker.run(TakeProfile(target.subject))
        edited.require_exercised(profile)
        cascade = Cascade(target, profile, worker, control.progress, tests=own_tests(target, settings, control))
        verdict = cascade.judge(edited.edit)
    gate = verdict.obstacle
    if gate and not verdict.correct and gate.status == "skipped":
        raise KernelOptError(f"no verdict: the {gate.name} gate was skipped: {gate.detail}")

    before = {} if target.subject.model else change.snapshot.contents  # a model's baseline is torch.compile
    changed = [path for path, text in change.overlay.items() if not same_text(text, before.get(path))]
    files, workload = [target_argument(request.file, request.name), *more], str(request.workload or "")
    return Verification(
        dataclasses.replace(verdict, gates=tuple(renamed(gate, edited.name_of) for gate in verdict.gates)),
        settings.seed,
        settings.terms,
        tuple(map(edited.name_of, changed)),
        change.notes + ("the candidate's code is the same as the baseline's",) * (not changed),
        change.commit,
        None if verdict.correct else repeat_command(files, workload or None, settings, change.commit),
    )
