"""A runner of one of a model's regions, on the tensors that it gets within the model. It holds no model."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Region
from kernelopt.jobs.model import Config
from kernelopt.worker import timer
from kernelopt.worker.adapters import inductor, launches
from kernelopt.worker.files import FileStore
from kernelopt.worker.runner import Runner
from kernelopt.worker.tensors import Packed, storage_id

COMPILING_THREADS = 12


def for_travel(region: Region, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
    """A blank buffer goes as its shape. It is made anew, and poisoned, where the region runs.

    One with padding, or a part of a larger one, is poisoned here.
    """
    stores, parameters = list(map(storage_id, tensors)), region.parameters

    def light(tensor: torch.Tensor, blank: bool) -> Any:
        if blank and stores.count(storage_id(tensor)) == 1 and is_whole(tensor):
            return {"shape": list(tensor.shape), "strides": list(tensor.stride()), "type": tensor.dtype}
        return tensor.fill_(torch.nan) if blank and tensor.is_floating_point() else tensor

    return {
        "call": 0,
        "region": region.name,
        "results": {each.name: place for place, each in enumerate(parameters) if each.is_result},
        "inputs": [light(tensor, each.is_blank) for tensor, each in zip(tensors, parameters, strict=True)],
    }


def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride().__getitem__, reverse=True)).squeeze()


def is_whole(tensor: torch.Tensor) -> bool:
    """Whether it is all of its allocation."""
    return in_memory_order(tensor).is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes


class RegionRunner(Runner):
    def __init__(self, role: str, files: FileStore, greeting: dict[str, Any]) -> None:
        inductor.use_cache(files.scratch / "inductor")
        super().__init__(role, files, greeting)
        self._launch: launches.Seen | None = None

    def release(self) -> None:
        self._launch = None
        self._held.release()

    def call_once(self) -> None:
        """On the inputs as they were sent, with no copy and no fences: in float64 they may fill a third of the card."""
        entry, arguments = self._prepare(self._held.pristine)
        output = entry(*arguments)
        self._held.release()
        self._held.observed = {"output": output}

    def seize_launch(self) -> None:
        """Of a region with one kernel, for the two operations below."""
        (self._launch,) = self._follow(every_config=False, skip=True).seen

    def compile_configs(self, configs: list[Config]) -> None:
        """A config that fails does so again when it is timed."""

        def build(config: Config) -> None:
            assert self._launch is not None
            with contextlib.suppress(Exception):
                self._launch.function.warmup(*self._launch.args, grid=(1,), **self._launch.kwargs | config)

        with ThreadPoolExecutor(COMPILING_THREADS) as threads:
            list(threads.map(build, configs))

    def time_config(
        self, config: Config, grid: list[int], repeats: int, limit_ms: float, overwritten: list[int]
    ) -> float:
        """One that takes over `limit_ms` is timed only once."""
        held, seen = self._held, self._launch
        assert seen is not None

        def launch() -> None:
            seen.function[tuple(grid)](*seen.args, **seen.kwargs | config)

        def restore() -> None:
            for index in overwritten:
                held.given.storages[index].copy_(held.pristine.storages[index])

        first_ms = [timer.time_calls(launch, 1, 0.3, restore).kernel_ms for _ in range(2)][-1]
        return (
            first_ms
            if first_ms > limit_ms
            else timer.time_calls(launch, repeats, 0.3 + 0.05 * repeats, restore).kernel_ms
        )

    def _prepare(self, packed: Packed) -> tuple[Callable[..., Any], list[Any]]:
        self._held.given, given = packed, packed.unpack()
        launcher = self._programs.lookup(self._subject.path, given["region"])
        if not callable(launcher):
            raise KernelOptError(f"there is no {given['region']}() to call")

        def entry(*inputs: Any) -> dict[str, torch.Tensor]:
            tensors = [
                torch.empty_strided(each["shape"], each["strides"], dtype=each["type"], device=self._device)
                if isinstance(each, dict)
                else each
                for each in inputs
            ]
            launcher(*tensors)
            return {name: in_memory_order(tensors[place]) for name, place in given["results"].items()}

        return entry, given["inputs"]
