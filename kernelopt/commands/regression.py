"""Compares a kernel with its last good version, as an editor does on save."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Literal

from kernelopt.commands.workers import open_pool
from kernelopt.errors import KernelOptError
from kernelopt.gates.performance import judge_performance
from kernelopt.gates.verdict import Speed
from kernelopt.jobs.kinds import CheckVariations, Inspect, IsBusy, RunRace, TakeProfile
from kernelopt.jobs.records import Binary, Counterexample, Edit, Finding, Inspection
from kernelopt.pool.base import Pool
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.edited import Edited, load_edited
from kernelopt.targets.version import Version, change_from, origin

# A hint interrupts, so it takes more than gate 4 does: a whole interval beyond this, and more than a timer's tick.
SLOWER = 1.10
SLOWER_MS = 0.002
SPILL_BYTES = 32  # fewer come and go with any edit


@dataclass(frozen=True)
class Regression:
    kind: Literal["broken", "differs", "slower", "compiler"]
    message: str
    line: int | None = None  # in the kernel's file


def find_regression(
    earlier: Version, later: Version, kernel: str, settings: Settings, control: Control
) -> Regression | None:
    """Raises where the two cannot be compared."""
    request = Request(origin(settings.root, later.file), kernel, origin(settings.root, later.workload))
    edited = load_edited(change_from(earlier, later, settings.root), request, settings)
    if fault := edited.target.source_fault(edited.edit):
        raise KernelOptError(fault)
    with open_pool(settings, edited.target.blobs, control) as worker:
        if not worker.run(IsBusy()):
            return _compare(edited, worker, control)
    control.progress("the GPU is busy, so the check runs without it")
    with open_pool(settings, edited.target.blobs, control, gpu=False) as worker:
        return _compare(edited, worker, control)


def _compare(edited: Edited, worker: Pool, control: Control) -> Regression | None:
    """What gate 1 forbids a proposer is the user's own business."""
    subject = edited.target.subject
    subject = dataclasses.replace(subject, terms=dataclasses.replace(subject.terms, side_effects=True))
    control.progress("compiling")
    profile = worker.run(TakeProfile(subject))
    edited.require_exercised(profile)
    before, after = (worker.run(Inspect(subject, edit)) for edit in (Edit(), edited.edit))
    if after.error:
        return Regression("broken", _own_words(after.error), after.line if after.path == subject.path else None)
    control.progress("comparing outputs")
    finding = worker.run(CheckVariations(subject, edited.edit))
    if finding.status == "skipped":
        raise KernelOptError(finding.detail)
    if finding.status == "failed":
        return _difference(finding, subject.path)
    facts = compiler_losses(before, after)
    if not profile.machine.gpu:
        return Regression("compiler", f"{'; '.join(facts)} (not timed)") if facts else None
    control.progress("timing")
    race = worker.run(RunRace(subject, edited.edit))
    if race.outputs.status == "failed":
        return _difference(race.outputs, subject.path)
    return slow_down(judge_performance(race, None)[1], facts)


def _own_words(detail: str) -> str:
    detail = re.sub(r" and the baseline in float64 has \S+", "", detail)  # the same value again, but for rounding
    return detail.replace(" of the candidate:", ":").replace("the baseline", "the previous version")


def _difference(finding: Finding, path: str) -> Regression:
    example = finding.counterexample or Counterexample("")
    when = f"when the inputs are ({example.inputs})" + (f", varied: {example.variation}" if example.variation else "")
    message = f"outputs differ from the previous version {when}: {_own_words(example.reason or finding.detail)}"
    return Regression("differs", message, example.line if example.path == path else None)


def slow_down(speed: Speed | None, facts: list[str]) -> Regression | None:
    if speed is None or speed.high * SLOWER > 1 or speed.candidate_ms - speed.baseline_ms < SLOWER_MS:
        return None
    times = f"{speed.baseline_ms:.3g} → {speed.candidate_ms:.3g} ms"
    return Regression(
        "slower", "; ".join([f"{1 / speed.speedup:.1f}x slower than the previous version ({times})", *facts])
    )


def compiler_losses(before: Inspection, after: Inspection) -> list[str]:
    """An autotuner may choose any config, so each kernel counts at its best."""

    def binaries(side: Inspection, kernel: str) -> list[Binary]:
        return [launch.binary for launch in side.launches if launch.kernel == kernel and launch.binary]

    found = []
    for kernel in dict.fromkeys(launch.kernel for launch in after.launches):
        sides = [binaries(side, kernel) for side in (before, after)]
        if all(sides):
            spilled, spills = (min(each.spill_bytes for each in side) for side in sides)
            loaded, loads = (max(each.load_bits for each in side) for side in sides)
            if spills >= 2 * spilled + SPILL_BYTES:
                found.append(f"{kernel} now spills {spills} bytes" + f", up from {spilled}" * bool(spilled))
            if 0 < 2 * loads < loaded:
                found.append(f"{kernel}'s loads went from {loaded} to {loads} bits")
    return found
