"""A buffer that the judge owns and its runners can map. Tensors cross through it as raw bytes, a load at a time."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from kernelopt.worker.adapters import cuda

CAPACITY = 256 << 20
ALIGNMENT = 256
# A storage's index, the first byte, the number of bytes, and where they lie in the buffer.
Piece = tuple[int, int, int, int]


def loads(sizes: Iterable[tuple[int, int]]) -> Iterator[list[Piece]]:
    """Cuts storages, each given by its index and size, into pieces that fill the buffer in turns."""
    load: list[Piece] = []
    used = 0
    for index, size in sizes:
        for start in range(0, size, CAPACITY):
            length = min(size - start, CAPACITY)
            if used + length > CAPACITY:
                yield load
                load, used = [], 0
            load.append((index, start, length, used))
            used += -(-length // ALIGNMENT) * ALIGNMENT
    if load:
        yield load


class Mailbox:
    def __init__(self, address: dict[str, Any], buffer: torch.Tensor) -> None:
        self.address, self._buffer = address, buffer

    @classmethod
    def create(cls, device: str, scratch: Path) -> Self:
        """The judge's side."""
        if device == "cuda" and (shared := cuda.allocate_shared(CAPACITY)):
            return cls({"handle": shared[1]}, shared[0])
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
            file.truncate(CAPACITY)
        return cls.open({"file": file.name})

    @classmethod
    def open(cls, address: dict[str, Any]) -> Self:
        if "handle" in address:
            return cls(address, cuda.open_shared(address["handle"], CAPACITY))
        return cls(address, torch.from_file(address["file"], shared=True, size=CAPACITY, dtype=torch.uint8))

    def put(self, storages: Sequence[torch.Tensor], load: list[Piece]) -> None:
        for index, start, length, at in load:
            self._buffer[at : at + length].copy_(storages[index][start : start + length])
        self._settle()

    def take(self, storages: Sequence[torch.Tensor], load: list[Piece]) -> None:
        """Into private memory, which the other side cannot change."""
        for index, start, length, at in load:
            storages[index][start : start + length].copy_(self._buffer[at : at + length])
        self._settle()

    def _settle(self) -> None:
        if "handle" in self.address:
            torch.cuda.synchronize()
