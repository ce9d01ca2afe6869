"""Take someone's own edit of a file through the gates."""

import dataclasses
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.gates.verdict import Verdict
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from kernelopt.targets.snapshot import differing_import, read


def verify(baseline: Request, candidate: Path, settings: Settings, control: Control) -> Verdict:
    """The candidate takes the baseline's place in its project. Gates 1-3 decide, and must have been run."""
    target = load_target(dataclasses.replace(baseline, companions=(candidate,)), settings)
    if other := differing_import(baseline.file.resolve(), candidate.resolve(), settings.root):
        raise KernelOptError(
            f"no verdict: {other} differs from the baseline's too, and only one changed file can be verified"
        )
    edit = Edit(target.blobs.add_files({target.subject.path: read(candidate, {})}))
    control.progress(f"profiling {target.label}")
    with Worker.local(settings.python, target.blobs, control) as worker:
        profile = worker.run(TakeProfile(target.subject))
        target.require_exercised(profile)
        verdict = Cascade(target, profile, worker, control.progress).judge(edit)
    gate = verdict.obstacle
    if gate and not verdict.correct and gate.status == "skipped":
        raise KernelOptError(f"no verdict: the {gate.name} gate was skipped: {gate.detail}")
    return verdict
