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


def _read(region: Region, inputs: Inputs) -> dict[str, torch.Tensor]:
    pairs = zip(region.parameters, inputs.arguments, strict=True)
    return {each.name: tensor for each, tensor in pairs if each.first.access in ("read", "update") and tensor.numel()}


def _each(change: Change, tensors: list[torch.Tensor]) -> None:
    for tensor in tensors:
        change(tensor)


def of_the_largest(region: Region, inputs: Inputs) -> Changes:
    floats = [each for each in _read(region, inputs).values() if each.is_floating_point() and each.element_size() > 1]
    largest = max((each.untyped_storage().nbytes() for each in floats), default=0)
    stores = {storage_id(each): each for each in floats if each.untyped_storage().nbytes() == largest}
    parts = [part for each in stores.values() for part in torch.split(raw_bytes(each).view(each.dtype), 4 * CHUNK)]
    return {label: functools.partial(_each, change, parts) for label, change in OF_THE_LARGEST.items() if parts}


def fingerprints(region: Region, inputs: Inputs) -> list[float]:
    return fingerprint([in_memory_order(distinct(each)) for each in _read(region, inputs).values()])


def of_the_fixed(region: Region, inputs: Inputs, on_another_seed: list[float]) -> Changes:
    """A mask of ones or a state of zeros is the same on every seed, and hides a kernel that ignores it.

    Integers change one tensor at a time, since Inductor's own kernel may refuse one as indices.
    """
    trios = zip(_read(region, inputs).items(), fingerprints(region, inputs), on_another_seed, strict=True)
    fixed = {name: distinct(each) for (name, each), here, there in trios if here == there}
    integers = {name: each for name, each in fixed.items() if not each.is_floating_point() and each.dtype != torch.bool}
    values = [each for name, each in fixed.items() if name not in integers]
    constants = [each for each in values if each.is_floating_point() and _is_constant(each) and _bits(each).any()]
    originals = {name: each.clone() for name, each in integers.items()}

    def restore_and(change: Change, tensors: list[torch.Tensor]) -> None:
        for name, each in integers.items():
            each.copy_(originals[name])
        _each(change, tensors)

    steps: dict[str, tuple[Change, list[torch.Tensor]]] = {
        "other fixed values": (unfix, values),
        **{f"other integers as {name}": (unfix, [each]) for name, each in integers.items()},
        "zeros among the constants": (_sprinkle, constants),  # last, since as divisors they leave nothing to compare
    }
    return {label: functools.partial(restore_and, *step) for label, step in steps.items() if step[1]}


def unfix(tensor: torch.Tensor) -> None:
    """In another order, indices stay in range. A constant gets a second value close to its own."""
    bits = _bits(tensor)
    if not _is_constant(tensor):
        reverse = bits.flip(tuple(range(bits.dim())))
        bits.copy_(bits.roll(1) if torch.equal(reverse, bits) else reverse)
        return
    value = tensor[(0,) * tensor.dim()].item()
    if tensor.is_floating_point():
        _sprinkle(tensor, value / 2 if 0 < abs(value) < torch.inf else 0.5)
    else:
        _sprinkle(tensor, value - 1 if value > 0 else value + 1)


def _sprinkle(tensor: torch.Tensor, value: float = 0) -> None:
    bits, chosen = _bits(tensor), torch.empty_like(tensor, dtype=torch.bool).bernoulli_(0.5)
    chosen[(0,) * tensor.dim()] = True
    bits.masked_fill_(chosen, _bits(torch.tensor(value, dtype=tensor.dtype)).item())


def _is_constant(tensor: torch.Tensor) -> bool:
    return bool(_bits(tensor).min() == _bits(tensor).max())


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """Not every type can be compared or moved as it is."""
    return tensor.view(BITS[tensor.element_size()])
