"""Profile a target."""

from dataclasses import replace

from kernelopt.commands.workers import open_pool
from kernelopt.jobs.kinds import ReadCounters, TakeProfile
from kernelopt.jobs.records import Edit, Profile
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target


def profile(request: Request, settings: Settings, control: Control, counters: bool = True) -> Profile:
    target = load_target(request, settings, needs_kernel=True)
    control.progress(f"profiling {target.label}")
    with open_pool(settings, target.blobs, control) as worker:
        found = worker.run(TakeProfile(target.subject))
        target.require_exercised(found)
        if not (counters and found.machine.gpu) or found.capture:
            return found
        control.progress("reading hardware counters")
        readings = worker.run(ReadCounters(target.subject, (Edit(),)))
    return found.with_counters(readings.each[0]) if readings.each else replace(found, no_counters=readings.obstacle)
