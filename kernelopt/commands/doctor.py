"""What this machine has, what it lacks, and how to get it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kernelopt.commands.workers import open_pool
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.helion import TESTED_VERSION
from kernelopt.jobs.kinds import Describe
from kernelopt.jobs.records import Machine
from kernelopt.pool.control import Control
from kernelopt.settings import Settings

OLDEST_TESTED = {"torch": (2, 11), "triton": (3, 6), "numpy": (1, 26)}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "missing", "old"]
    detail: str
    remedy: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    ready: bool  # to compile and to verify
    can_time: bool
    checks: tuple[Check, ...]
    machine: Machine


def doctor(settings: Settings, control: Control) -> Diagnosis:
    with open_pool(settings, Blobs(), control) as worker:
        machine = worker.run(Describe())
    if settings.ray:
        nodes = shlex.join(settings.worker) or "python"
        return diagnose(machine, nodes, f"on a node of the Ray cluster at {settings.ray}")
    return diagnose(machine, shlex.join(settings.worker) or settings.python)


def diagnose(machine: Machine, python: str, place: str | None = None) -> Diagnosis:
    interpreter = Check("python", "ok", f"{machine.python} ({place or python})")
    checks = (interpreter, *_libraries(machine, python), _helion(machine, python), *_tools(machine))
    ready = not machine.import_errors
    return Diagnosis(ready, ready and bool(machine.gpu and machine.c_compiler), checks, machine)


def _libraries(machine: Machine, python: str) -> Iterator[Check]:
    for name, oldest in OLDEST_TESTED.items():
        version, wanted = getattr(machine, name), ".".join(map(str, oldest))
        install = f'{python} -m pip install "{name}>={wanted}", or name another Python with --python or --worker'
        if version is None:
            yield Check(name, "missing", machine.import_errors.get(name, ""), install)
        elif tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            yield Check(name, "old", f"{version}; KernelOPT is tested from {wanted} on", install)
        else:
            yield Check(name, "ok", version)


def _helion(machine: Machine, python: str) -> Check:
    install = f'{python} -m pip install "helion=={TESTED_VERSION}"'
    if machine.helion is None:
        return Check("helion", "missing", "optional: only Helion kernels need it", install)
    if machine.helion != TESTED_VERSION:
        return Check("helion", "old", f"{machine.helion}; KernelOPT is tested with {TESTED_VERSION} alone", install)
    return Check("helion", "ok", machine.helion)


def _tools(machine: Machine) -> Iterator[Check]:
    if machine.gpu:
        yield Check("gpu", "ok", f"{machine.gpu} (sm_{machine.arch}, CUDA {machine.cuda})")
    else:
        if not machine.nvidia_driver:
            remedy = "run on a machine with an NVIDIA GPU and its driver (in a container: --gpus all)"
        elif not machine.cuda:
            remedy = "there is an NVIDIA driver, but no CUDA build of torch: see https://pytorch.org/get-started"
        else:
            remedy = f"check CUDA_VISIBLE_DEVICES, and that nvidia-smi shows a driver for CUDA {machine.cuda}"
        yield Check("gpu", "missing", "kernels are compiled and interpreted, but nothing is timed", remedy)
    if machine.c_compiler:
        yield Check("cc", "ok", machine.c_compiler)
    else:
        yield Check("cc", "missing", "Triton needs a C compiler to launch on a GPU", "install gcc, or set CC")
    if machine.ncu:
        yield Check("ncu", "ok", machine.ncu)
    else:
        remedy = "install Nsight Compute from the CUDA toolkit, and put it on PATH"
        yield Check("ncu", "missing", "optional: profiles come from timings and the compiler", remedy)
