"""Calls that `kernelopt record` has seen, as they are stored and as a worker gets them."""

import math
from dataclasses import dataclass
from typing import Any

CALLS = "calls"  # in Subject.recording, the file with the Replay. The others have values, under their own hashes


@dataclass(frozen=True)
class RecordedTensor:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage: int  # tensors with the same number share memory
    values: str  # the hash of a file of raw values
    kept: tuple[int, ...] | None  # their shape, less than the tensor's if that is large; None for float64 quantiles
    requires_grad: bool = False
    on_host: bool = False  # while others were on a GPU
    dirtied: bool = False  # the call changes it in place, and autograd follows that


@dataclass(frozen=True)
class KernelUse:
    file: str
    name: str
    backward: bool = False
    launchers: tuple[str, ...] = ()  # from the recorded function inward


@dataclass(frozen=True)
class RecordedCall:
    """In the store its paths start at the project's root, and for a worker they are the snapshot's."""

    files: tuple[str, ...]  # the function's, then those of the classes and functions among its arguments
    function: str  # qualified, as in "Norm.apply"
    parameters: tuple[str, ...]  # "x" goes by position, "x=" by name; or "*args", "**options"
    arguments: tuple[Any, ...]  # as worker/recorder/arguments.py writes them
    tensors: tuple[RecordedTensor, ...]
    autocast: str | None = None
    grad: bool = True
    backward: bool = False
    count: int = 1
    kernels: tuple[KernelUse, ...] = ()
    resized: tuple[tuple[int, ...], ...] = ()  # for a call that the user has added: each old size with the new

    @property
    def sizes(self) -> dict[int, int]:
        return {pair[0]: pair[1] for pair in self.resized}

    @property
    def shapes(self) -> list[list[int]]:
        return [[self.sizes.get(size, size) for size in tensor.shape] for tensor in self.tensors]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def __str__(self) -> str:
        tensors = (f"{tensor.dtype}{shape}" for tensor, shape in zip(self.tensors, self.shapes, strict=True))
        return f"{self.function}({', '.join(tensors)})" + " and backward" * self.backward


@dataclass(frozen=True)
class Replay:
    calls: tuple[RecordedCall, ...]
    left_out: int = 0  # lighter calls, beyond the most that a workload may have
