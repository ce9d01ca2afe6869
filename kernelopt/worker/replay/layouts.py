"""Lays a recorded tensor out at other sizes as it was at its own: transposed, padded, broadcast, or beside another."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernelopt.jobs.recording import RecordedTensor


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def reach(self) -> int:
        """How many elements its storage needs."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + (last + 1 if all(self.shape) else 0)


def at_sizes(tensor: RecordedTensor, sizes: Mapping[int, int]) -> Layout:
    shape = tuple(sizes.get(size, size) for size in tensor.shape)
    if shape == tensor.shape:
        return Layout(shape, tensor.strides, tensor.offset)
    spans = {1: 1}  # each distance in memory that the old layout has, to the new one
    strides = list(tensor.strides)
    for axis in sorted(range(len(shape)), key=lambda axis: (tensor.strides[axis], tensor.shape[axis])):
        if old := tensor.strides[axis]:
            strides[axis] = spans[old] = _scaled(old, spans)
            spans.setdefault(old * tensor.shape[axis], strides[axis] * shape[axis])
    return Layout(shape, tuple(strides), _scaled(tensor.offset, spans))


def _scaled(distance: int, spans: Mapping[int, int]) -> int:
    """As many of each span, the longest first. A third of a fused projection stays that, and padding stays."""
    total = 0
    for old in sorted(filter(None, spans), reverse=True):
        times, distance = divmod(distance, old)
        total += times * spans[old]
    return total
