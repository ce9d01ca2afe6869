"""Optimizes several targets: one after another, or side by side on a cluster's GPUs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.commands.optimize import Optimization, optimize
from kernelopt.commands.workers import usable_gpus
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.lint.files import python_files
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.source.encoding import decode_source
from kernelopt.targets.base import Request
from kernelopt.targets.change import shown
from kernelopt.targets.load import has_own_workload, regions_in
from kernelopt.targets.recorded import calls_of


@dataclass(frozen=True)
class Failure:
    target: str
    error: str


def optimize_all(requests: Sequence[Request], settings: Settings, control: Control) -> list[Optimization | Failure]:
    """Each gets the whole budget, and the failure of one does not stop the others."""
    targets = list({_label(each): each for given in requests for each in _targets(given, settings, control)}.values())
    gpus = usable_gpus(settings, control)
    at_once = min(gpus, len(targets))
    share = replace(settings, gpus=gpus // at_once)

    def one(request: Request) -> Optimization | Failure:
        label = _label(request)
        own = replace(control, progress=lambda line: control.progress(f"{label}: {line}"))
        return in_its_turn(label, lambda: optimize(request, share, own), control)

    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(one, targets))


def in_its_turn(label: str, search: Callable[[], Optimization], control: Control) -> Optimization | Failure:
    control.carry_on()
    if control.wrap_up.is_set():
        return Failure(label, "the command was interrupted before its turn")
    try:
        return search()
    except Aborted:
        raise
    except (KernelOptError, OSError) as error:
        return Failure(label, str(error))


def _label(request: Request) -> str:
    return shown(request.file.resolve()) + f"::{request.name}" * bool(request.name)


def _targets(request: Request, settings: Settings, control: Control) -> list[Request]:
    """A folder stands for its files that have a kernel and a workload."""
    if not request.file.is_dir():
        return [request]
    if request.name or request.workload:
        raise KernelOptError(f"{request.file} is a folder, so it takes neither a ::name nor --workload")
    ready = dict(sorted(_kernel_files(request.file.resolve(), settings.root)))
    if not any(ready.values()):
        no_kernel = "a Triton or Helion kernel; for a PyTorch model, name its file"
        lack = "a workload; try `kernelopt record -- pytest tests`" if ready else no_kernel
        raise KernelOptError(f"no file in {request.file} has {lack}")
    if idle := [shown(file) for file in ready if not ready[file]]:
        control.progress(
            f"left out, having no workload: {', '.join(idle[:5])}" + f" and {len(idle) - 5} more" * bool(idle[5:])
        )
    return [replace(request, file=file) for file in ready if ready[file]]


def _kernel_files(folder: Path, project: Path) -> Iterator[tuple[Path, bool]]:
    """With whether each is to be tried. One that cannot be read is, so that its error is told."""
    for file, error in python_files(folder, lambda *_: False):
        if error is None and not file.is_file():
            continue
        with contextlib.suppress(KernelOptError, OSError):
            content = file.read_bytes()
            if (b"triton" in content or b"helion" in content) and regions_in(text := decode_source(content, file.name)):
                yield file, has_own_workload(text) or bool(calls_of(file.resolve(), project))
            continue
        yield file, True
