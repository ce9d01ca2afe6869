"""A made-up GPU whose times follow from the candidate's text."""

import builtins
import dataclasses
import inspect
import math
import re
import sys
import types

from kernelopt.jobs import kinds, records
from kernelopt.jobs.pins import in_call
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

    width = 1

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


@dataclasses.dataclass
class _Config:
    kwargs: dict
    num_warps: int = 4
    num_stages: int = 3

    @property
    def settings(self):
        return self.kwargs | {"num_warps": self.num_warps, "num_stages": self.num_stages}


class _Tensor:
    def __init__(self, *shape):
        self.shape = shape

    def numel(self):
        return math.prod(self.shape)

    def contiguous(self):
        return self

    def stride(self, axis):
        return math.prod(self.shape[axis + 1 :])


class _Kernel:
    """Notes its launches, and runs the pinned config or else its first."""

    def __init__(self, function, path, launches, pins):
        self.function, self.path, self.launches, self.pins, self.configs = function, path, launches, pins, []

    def __getitem__(self, grid):
        def launch(*args, **kwargs):
            name, listed = self.function.__name__, [config.settings for config in self.configs]
            config = self.pins.get(name, listed[0]) if listed else None
            assert config is None or config in listed
            given = dict(zip(inspect.signature(self.function).parameters, args, strict=False)) | kwargs | (config or {})
            scalars = {key: value for key, value in given.items() if not isinstance(value, _Tensor)}
            line, sizes = sys._getframe(1).f_lineno, grid(given) if callable(grid) else grid
            self.launches.append(launch_record(name, line, self.path, sizes, config, **scalars))

        return launch


def traced(target, edit):
    """Each call's launches, from running a small file's launchers with stand-ins for torch and Triton."""
    path, launches, pins = target.subject.path, [], {}
    triton = types.SimpleNamespace(
        jit=lambda function: _Kernel(function, path, launches, pins),
        autotune=lambda configs, key: lambda kernel: kernel.configs.extend(configs) or kernel,
        Config=_Config,
        cdiv=lambda count, size: -(-count // size),
        next_power_of_2=lambda count: 1 << (count - 1).bit_length(),
        language=types.SimpleNamespace(constexpr=None),
    )
    modules = {"triton": triton, "torch": types.SimpleNamespace(randn=_Tensor, empty_like=lambda x: x, Tensor=_Tensor)}
    names = {"__builtins__": vars(builtins) | {"__import__": lambda name, *_: modules[name.partition(".")[0]]}}
    exec(target.project(edit.files).module(path).text, names)
    for number, arguments in enumerate(names["get_workloads"]()):
        launches.clear()
        pins.update(in_call(edit.pins, number))
        names[target.subject.entry](*arguments)
        yield tuple(launches)
