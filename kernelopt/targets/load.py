"""Picks the kind of target for a file. Triton is the only kind so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelopt.settings import Settings
from kernelopt.source.module import Module
from kernelopt.targets.base import Region
from kernelopt.targets.triton import TritonTarget, find_regions, load_triton_target


@dataclass(frozen=True)
class Request:
    file: Path
    name: str | None = None
    workload: Path | None = None
    unsaved: Mapping[Path, bytes] = field(default_factory=dict)  # an editor's text, by resolved path


def load_target(request: Request, settings: Settings) -> TritonTarget:
    return load_triton_target(request.file, request.name, request.workload, settings, request.unsaved)


def regions_in(text: str) -> list[Region]:
    return find_regions(Module(text))
