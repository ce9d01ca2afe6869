"""Profile a target."""

from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Profile
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target


def profile(request: Request, settings: Settings, control: Control) -> Profile:
    target = load_target(request, settings, needs_kernel=True)
    control.progress(f"profiling {target.label}")
    with Worker.local(settings.python, target.blobs, control) as worker:
        found = worker.run(TakeProfile(target.subject))
    target.require_exercised(found)
    return found
