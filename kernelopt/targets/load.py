"""Picks the kind of target for a file. One kind serves Triton and Helion kernels, since a file may hold both."""

import functools

from kernelopt.settings import Settings
from kernelopt.source.entries import has_inputs
from kernelopt.source.module import Module
from kernelopt.source.template import inputs_template
from kernelopt.targets.assembly import triton_target
from kernelopt.targets.base import Region, Request
from kernelopt.targets.links import files_of
from kernelopt.targets.model import model_in, model_target
from kernelopt.targets.recorded import callers
from kernelopt.targets.snapshot import take_snapshot
from kernelopt.targets.triton import TritonTarget, find_regions


def load_target(request: Request, settings: Settings, needs_kernel: bool = False) -> TritonTarget:
    """A file with no kernel of its own can be a baseline. To be tuned or profiled, it needs a model."""
    files = [*files_of(request, settings.root), *callers(request, settings.root)]
    snapshot = take_snapshot(files, settings.root, request.unsaved)
    if needs_kernel and (entry := model_in(snapshot, request, settings)):
        return model_target(snapshot, request, settings, entry)
    return triton_target(snapshot, request, settings, needs_kernel)


@functools.lru_cache(maxsize=64)
def regions_in(text: str) -> tuple[Region, ...]:
    """Raises if the text does not parse."""
    return tuple(find_regions(Module(text))) if "triton" in text or "helion" in text else ()


@functools.lru_cache(maxsize=64)
def has_own_workload(text: str) -> bool:
    return has_inputs(Module(text))


@functools.lru_cache(maxsize=64)
def workload_template(text: str, region: str) -> str | None:
    """What to append to a file that has no workload."""
    return inputs_template(Module(text), region)
