"""Gate 2's changes to the tensors that a region reads. Each is made in place, after the one before it."""

import functools
from collections.abc import Callable

import torch

from kernelopt.exports.regions import Region
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.tolerance import CHUNK
from kernelopt.worker.model.instance import fingerprint
from kernelopt.worker.model.region_runner import in_memory_order
from kernelopt.worker.tensors import distinct, raw_bytes, storage_id

Changes = dict[str, Callable[[], None]]
Change = Callable[[torch.Tensor], object]
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
OF_THE_LARGEST: dict[str, Change] = {
    "both signs": lambda values: values.mul_(torch.where(torch.rand_like(values) < 0.5, -1, 1)),
    "scaled by 30": lambda values: values.mul_(30),
    "ties": lambda values: values.round_(),
    "mean 1e3": lambda values: values.normal_(1e3, 1.0),
    "mean -1e4": lambda values: values.normal_(-1e4, 10.0),
    "scaled by 1e-3": lambda values: values.normal_(0.0, 1e-3),
    "zeros": lambda values: values.zero_(),
}


def _read(region: Region, inputs: Inputs) -> list[torch.Tensor]:
    pairs = zip(region.parameters, inputs.arguments, strict=True)
    return [tensor for each, tensor in pairs if each.first.access in ("read", "update") and tensor.numel()]


def _each(change: Change, tensors: list[torch.Tensor]) -> None:
    for tensor in tensors:
        change(tensor)


def of_the_largest(region: Region, inputs: Inputs) -> Changes:
    floats = [each for each in _read(region, inputs) if each.is_floating_point() and each.element_size() > 1]
    largest = max((each.untyped_storage().nbytes() for each in floats), default=0)
    stores = {storage_id(each): each for each in floats if each.untyped_storage().nbytes() == largest}
    parts = [part for each in stores.values() for part in torch.split(raw_bytes(each).view(each.dtype), 4 * CHUNK)]
    return {label: functools.partial(_each, change, parts) for label, change in OF_THE_LARGEST.items() if parts}


def fingerprints(region: Region, inputs: Inputs) -> list[float]:
    return fingerprint([in_memory_order(distinct(each)) for each in _read(region, inputs)])


def of_the_fixed(region: Region, inputs: Inputs, on_another_seed: list[float]) -> Changes:
    """A mask of ones or a state of zeros is the same on every seed, and hides a kernel that ignores it.

    Integers come last, since Inductor's own kernel may refuse them as indices.
    """
    trios = zip(_read(region, inputs), fingerprints(region, inputs), on_another_seed, strict=True)
    groups: dict[str, list[torch.Tensor]] = {"other fixed values": [], "other fixed integers": []}
    for tensor in (distinct(each) for each, here, there in trios if here == there):
        is_integer = not tensor.is_floating_point() and tensor.dtype != torch.bool
        groups["other fixed integers" if is_integer else "other fixed values"].append(tensor)
    return {label: functools.partial(_each, unfix, tensors) for label, tensors in groups.items() if tensors}


def unfix(tensor: torch.Tensor) -> None:
    """Reversed, indices stay in range and distinct. A constant gets a second value close to its own."""
    bits, first = tensor.view(BITS[tensor.element_size()]), (0,) * tensor.dim()  # any type can be moved as bits
    if bits.min() != bits.max():
        bits.copy_(bits.flip(tuple(range(bits.dim()))))
        return
    value = tensor[first].item()
    if tensor.is_floating_point():
        other = value / 2 if 0 < abs(value) < torch.inf else 0.5
    else:
        other = value - 1 if value > 0 else value + 1
    chosen = torch.empty_like(bits, dtype=torch.bool).bernoulli_(0.5)
    chosen[first] = True
    bits.masked_fill_(chosen, torch.tensor(other, dtype=tensor.dtype).view(bits.dtype).item())
