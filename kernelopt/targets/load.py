"""Picks the kind of target for a file. Triton is the only kind so far."""

from kernelopt.settings import Settings
from kernelopt.source.module import Module
from kernelopt.targets.base import Region, Request
from kernelopt.targets.triton import TritonTarget, find_regions, load_triton_target


def load_target(request: Request, settings: Settings) -> TritonTarget:
    return load_triton_target(request, settings)


def regions_in(text: str) -> list[Region]:
    return find_regions(Module(text))
