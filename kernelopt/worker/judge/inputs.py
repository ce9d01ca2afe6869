"""Makes a workload's inputs from a recipe: which call, a seed, and other sizes if any."""

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker.guards import Interceptor
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import Packed, brief, leaves, map_leaves, pack, storage_id, tensors_in

SIZED = {
    "rand",
    "randn",
    "randint",
    "randperm",
    "normal",
    "empty",
    "zeros",
    "ones",
    "full",
    "arange",
    "eye",
    "view",
    "reshape",
    "expand",
}
# Smaller integers among the arguments are more often an axis or a flag than a size.
SMALLEST_SIZE_ARGUMENT = 4
HOLLOW_FROM = 1 << 22


@dataclass(frozen=True)
class Change:
    """Something done to the arguments once they are made."""

    label: str
    apply: Callable[[list[Any]], list[Any]] | None = None  # None for one of the twists, which its label names


@dataclass(frozen=True)
class Recipe:
    call: int
    seed: int
    # Each size to its replacement. Equal sizes change together, which keeps related dimensions consistent.
    sizes: dict[int, int] = field(default_factory=dict)
    change: Change | None = None


@dataclass(frozen=True, eq=False)
class Inputs:
    recipe: Recipe
    packed: Packed
    hollow: bool = False  # of its large floats, only the shapes mean anything

    @property
    def filled(self) -> list[int]:
        """The storages that have values. A launcher may look at labels or lengths, or check them."""
        tensors = tensors_in(self.arguments) if self.hollow else []
        empty = {storage_id(each) for each in tensors if each.is_floating_point() and each.numel() >= HOLLOW_FROM}
        return [index for index, storage in enumerate(self.packed.storages) if storage_id(storage) not in empty]

    @property
    def arguments(self) -> list[Any]:
        return list(self.packed.unpack()["inputs"])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(tensor.shape) for tensor in tensors_in(self.arguments)]

    def checksums(self) -> tuple[int, ...]:
        samples = (storage[:: len(storage) >> 16 | 1] for storage in self.packed.storages)
        return tuple(hash(sample.cpu().numpy().tobytes()) for sample in samples)

    def __str__(self) -> str:
        return ", ".join(brief(leaf) for _, leaf in leaves(self.arguments))


class _Resize(Interceptor):
    """Changes sizes where tensors are made, so that what get_inputs() does with them stays valid: a softmax still
    sums to one, and labels drawn below a size stay below it."""

    def __init__(self, sizes: dict[int, int], hollow: bool) -> None:
        super().__init__()
        self._sizes, self._hollow = sizes, hollow
        self.hollowed = False

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name in SIZED and self._sizes:
            sizes = self._sizes
            if name == "randint":
                sizes = {old - 1: max(new - 1, 1) for old, new in sizes.items() if old > SMALLEST_SIZE_ARGUMENT} | sizes
            args = [resized(value, sizes) for value in args]
            kwargs = {key: resized(value, sizes) if key in ("size", "high") else value for key, value in kwargs.items()}
        if self._hollow and name in ("rand", "randn"):
            # Pages that are never touched cost nothing, where drawing a gigabyte of values takes a CPU many seconds.
            untouched = torch.empty(*args, **{key: value for key, value in kwargs.items() if key != "generator"})
            if untouched.numel() >= HOLLOW_FROM:
                self.hollowed = True
                return untouched
        return func(*args, **kwargs)


def resized(value: Any, sizes: dict[int, int]) -> Any:
    if isinstance(value, torch.Size):  # taken from a tensor that is already resized
        return value
    return map_leaves(lambda leaf: sizes.get(leaf, leaf) if type(leaf) is int else leaf, value)


def with_sizes(arguments: list[Any], sizes: dict[int, int]) -> list[Any]:
    """With the arguments that are sizes changed too."""
    return list(resized(arguments, {old: new for old, new in sizes.items() if old >= SMALLEST_SIZE_ARGUMENT}))


def _cut(tensor: torch.Tensor, original: torch.Size | None, sizes: dict[int, int]) -> torch.Tensor:
    """A tensor that was not resized where it was made, such as a loaded one, can at least be made smaller."""
    wanted = [min(sizes.get(size, size), size) for size in tensor.shape]
    if tensor.shape != original or wanted == list(original):
        return tensor
    return tensor.detach()[tuple(map(slice, wanted))].clone().requires_grad_(tensor.requires_grad)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A get_inputs() that sets its own seed gets ours mixed in, or every seed would test the same values."""
    manual_seed = torch.manual_seed
    random.seed(seed)
    np.random.seed(seed)
    manual_seed(seed)
    vars(torch)["manual_seed"] = lambda own: manual_seed((int(own) + seed) % 2**63)
    try:
        yield
    finally:
        vars(torch)["manual_seed"] = manual_seed


class Workload:
    def __init__(self, subject: Subject, programs: Programs, device: str) -> None:
        self._subject, self._programs, self._device = subject, programs, device
        self._made_on = device
        self._shapes: dict[int, list[torch.Size]] = {}  # of each call as the workload makes it

    def originals(self, seed: int) -> list[Inputs]:
        """Each call at its own size: with no GPU, hollow where it is large."""
        resize = _Resize({}, hollow=self._device == "cpu")
        calls = self._draw(seed, resize)
        for index, arguments in enumerate(calls):
            self._shapes[index] = [tensor.shape for tensor in tensors_in(arguments)]
        return [
            Inputs(Recipe(index, seed), self._pack(index, call), resize.hollowed) for index, call in enumerate(calls)
        ]

    def make(self, recipe: Recipe) -> Inputs:
        arguments = self._arguments(recipe)
        if recipe.change and not recipe.change.apply:
            return Inputs(recipe, self._pack(recipe.call, arguments, recipe.change.label))
        if recipe.change and recipe.change.apply:
            # get_inputs() may hand out tensors that it keeps.
            copy = self._pack(recipe.call, arguments).copy().unpack()["inputs"]
            with seeded(recipe.seed + 1):
                arguments = recipe.change.apply(copy)
        return Inputs(recipe, self._pack(recipe.call, arguments))

    def init_arguments(self) -> list[Any]:
        make = self._function("get_init_inputs") if self._subject.entry == "Model" else None
        with seeded(0):
            return list(make()) if make else []

    def _arguments(self, recipe: Recipe) -> list[Any]:
        arguments = self._draw(recipe.seed, _Resize(recipe.sizes, hollow=False))[recipe.call]
        originals = iter(self._shapes[recipe.call])
        arguments = map_leaves(
            lambda leaf: _cut(leaf, next(originals, None), recipe.sizes) if isinstance(leaf, torch.Tensor) else leaf,
            arguments,
        )
        pairs = zip(self._shapes[recipe.call], tensors_in(arguments), strict=False)
        return with_sizes(arguments, {old.numel(): tensor.numel() for old, tensor in pairs} | recipe.sizes)

    def _function(self, name: str) -> Any:
        return self._programs.run({}, lambda: self._programs.of_workload(name))

    def _draw(self, seed: int, resize: _Resize) -> list[Any]:
        several, single = self._function("get_workloads"), self._function("get_inputs")
        try:
            with seeded(seed), torch.device(self._made_on), resize:
                calls = list(several()) if several else [single()]
        except Exception:
            if self._made_on == "cpu" or self._shapes:
                raise
            self._made_on = "cpu"  # it may mix in numpy or a CPU generator; its tensors are moved afterwards
            return self._draw(seed, resize)
        if not calls or not all(isinstance(arguments, list | tuple) for arguments in calls):
            wanted = (
                "get_workloads() must return a list of argument lists"
                if several
                else "get_inputs() must return a list of arguments"
            )
            raise KernelOptError(wanted)
        return calls

    def _pack(self, call: int, arguments: Any, twist: str | None = None) -> Packed:
        given = {"call": call, "inputs": list(arguments), "init": self.init_arguments(), "twist": twist}
        return pack(given, records=False).copy(lambda storage: storage.to(self._device))
