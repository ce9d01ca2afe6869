"""A workload whose calls were recorded."""

import math
from typing import Any

from kernelopt.jobs.recording import Replay
from kernelopt.jobs.records import Subject
from kernelopt.worker.judge.inputs import HOLLOW_FROM, Inputs, Recipe, Workload, seeded, with_sizes
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay import arguments


class RecordedWorkload(Workload):
    def __init__(self, subject: Subject, programs: Programs, device: str, replay: Replay) -> None:
        super().__init__(subject, programs, device)
        self._calls = replay.calls

    def originals(self, seed: int) -> list[Inputs]:
        limit, found = HOLLOW_FROM if self._device == "cpu" else math.inf, []
        for number, call in enumerate(self._calls):
            pairs = zip(call.tensors, call.shapes, strict=True)
            hollow = any(arguments.is_hollow(tensor, shape, limit) for tensor, shape in pairs)
            recipe = Recipe(number, seed)
            found.append(Inputs(recipe, self._pack(number, self._arguments(recipe, limit)), hollow))
        return found

    def _arguments(self, recipe: Recipe, unfilled_from: float = math.inf) -> list[Any]:
        call = self._calls[recipe.call]
        own = {size: call.sizes.get(size, size) for tensor in call.tensors for size in tensor.shape}
        sizes = {old: recipe.sizes.get(size, size) for old, size in own.items()}
        with seeded(recipe.seed):
            made = arguments.made(call, sizes, self._programs.files, self._device, unfilled_from)
        counts = {math.prod(each.shape): math.prod(map(sizes.__getitem__, each.shape)) for each in call.tensors}
        return with_sizes(made, counts | sizes)
