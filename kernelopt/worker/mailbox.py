"""A buffer that the judge owns and its runners can map. Tensors cross through it as raw bytes."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import torch

from kernelopt.worker.adapters import cuda
from kernelopt.worker.tensors import Packed

ALIGNMENT = 256


def _offsets(sizes: list[int]) -> list[int]:
    return [0, *itertools.accumulate(-(-size // ALIGNMENT) * ALIGNMENT for size in sizes)]


class Mailbox:
    def __init__(self, device: str) -> None:
        self._device = device
        self._buffer = torch.empty(0, dtype=torch.uint8)
        self.address: dict[str, Any] = {}

    def reserve(self, sizes: list[int], scratch: Path) -> None:
        """The judge's side. An outgrown buffer is not freed, since a runner may still have it mapped."""
        needed = max(_offsets(sizes)[-1], 1 << 20)
        if needed <= self._buffer.numel():
            return
        size = needed + needed // 8
        if self._device == "cuda" and (shared := cuda.allocate_shared(size)):
            self._buffer, handle = shared
            self.address = {"handle": handle, "size": size}
            return
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
            file.truncate(size)
        self.open({"file": file.name, "size": size})

    def open(self, address: dict[str, Any]) -> None:
        if address == self.address:
            return
        if "handle" in address:
            self._buffer = cuda.open_shared(address["handle"], address["size"])
        else:
            self._buffer = torch.from_file(address["file"], shared=True, size=address["size"], dtype=torch.uint8)
        self.address = address

    def put(self, packed: Packed) -> None:
        for offset, storage in zip(_offsets(packed.sizes), packed.storages, strict=False):
            self._buffer[offset : offset + storage.numel()].copy_(storage)
        self._settle()

    def take(self, layout: Any, sizes: list[int]) -> Packed:
        """A private copy, which the other side can no longer change."""
        spans = zip(_offsets(sizes), sizes, strict=False)
        packed = Packed(layout, [self._buffer[at : at + size].to(self._device, copy=True) for at, size in spans])
        self._settle()
        return packed

    def _settle(self) -> None:
        if self._device == "cuda":
            torch.cuda.synchronize()
