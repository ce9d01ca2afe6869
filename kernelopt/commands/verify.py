"""Take someone's own edit of a file through the gates."""

from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.gates.verdict import Verdict
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.load import Request, load_target
from kernelopt.targets.snapshot import read


def verify(baseline: Request, candidate: Path, settings: Settings, control: Control) -> Verdict:
    """The candidate takes the baseline's place in its project. Gates 1-3 decide, and must have been run."""
    target = load_target(baseline, settings)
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
