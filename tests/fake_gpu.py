"""A made-up GPU whose times follow from the candidate's text."""

import dataclasses
import re

from kernelopt.jobs import kinds, records
from sites import launch_record


def hill(text):
    """Fastest at BLOCK=4096 with 16 warps."""
    total = 0.0
    for launch in re.findall(r"BLOCK=\d+[^)]*\)", text):
        block, warps = int(re.search(r"\d+", launch)[0]), re.search(r"num_warps=(\d+)", launch)
        total += 1 + 0.1 * abs(block.bit_length() - 13) + 0.07 * abs(int(warps[1] if warps else 4).bit_length() - 5)
    return total


class FakeGpu:
    """With no name it is a machine without one."""

    def __init__(self, target, cost=hill, floor_ms=0.5, name="Fake", wrong=lambda text: False, on_trial=lambda n: None):
        self.target, self.cost, self.floor_ms, self.wrong, self.on_trial = target, cost, floor_ms, wrong, on_trial
        self.machine = records.Machine("3", cpus=4, triton="3.6.0", gpu=name, arch=90 if name else None)
        self.screened, self.jobs = [], []
        self.readings = lambda edits: records.Readings(obstacle="Nsight Compute (ncu) is not on PATH")

    def text(self, edit):
        return self.target.blobs[(self.target.subject.files | edit.files)[self.target.subject.path]].decode()

    def launches(self, edit):
        found = []
        for number, line in enumerate(self.text(edit).split("\n"), 1):
            if match := re.search(r"(\w+_kernel)\[", line):
                sizes = {name: int(value) for name, value in re.findall(r"(BLOCK|num_warps)=(\d+)", line)}
                found.append(launch_record(match[1], number, path=self.target.subject.path, **{"BLOCK": 128} | sizes))
        return tuple(found)

    def run(self, job):
        self.jobs.append(job)
        edit = getattr(job, "edit", records.Edit())
        match job:
            case kinds.Describe():
                return self.machine
            case kinds.TakeProfile() | kinds.ProfileEdit():
                assert self.machine.gpu
                call = records.CallProfile("x", self.launches(edit), self.cost(self.text(edit)), 0.01)
                call = dataclasses.replace(call, floor_ms=self.floor_ms, bound="memory")
                return records.Profile(self.machine, (call,))
            case kinds.ReadCounters():
                return self.readings(job.edits)
            case kinds.Inspect():
                return records.Inspection(self.launches(edit))
            case kinds.RunRace():
                # A little slower than in the search, to tell the two figures apart.
                times = (self.cost(self.text(records.Edit())), self.cost(self.text(edit)) * 1.01)
                baseline, candidate = (records.Laps((ms,) * 25, (0.01,) * 25, (ms,) * 25) for ms in times)
                return records.Race((baseline,), (candidate,), records.Finding("passed", ""))
        return records.Finding("failed" if self.wrong(self.text(edit)) else "passed", "as scripted")

    def stream(self, job, enough=lambda: False):
        assert self.machine.gpu
        self.jobs.append(job)
        for index, edit in enumerate(job.edits):
            if enough():
                return
            if isinstance(job, kinds.Screen):
                self.on_trial(len(self.screened))
                self.screened.append(self.text(edit))
            yield records.Trial(index, "timed", time_ms=self.cost(self.text(edit)))
