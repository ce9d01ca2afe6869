"""Picks the kind of target for a file. Triton is the only kind so far."""

from kernelopt.settings import Settings
from kernelopt.source.module import Module
from kernelopt.targets.base import Region, Request
from kernelopt.targets.snapshot import take_snapshot
from kernelopt.targets.triton import TritonTarget, find_regions, triton_target


def load_target(request: Request, settings: Settings, needs_kernel: bool = False) -> TritonTarget:
    """A file with no kernel of its own can be a baseline, but has nothing to tune or to profile."""
    files = [request.file.resolve(), (request.workload or request.file).resolve()]
    return triton_target(take_snapshot(files, settings.root, request.unsaved), request, settings, needs_kernel)


def regions_in(text: str) -> list[Region]:
    return find_regions(Module(text))
