"""The inputs that the user cares about: those that meet each --assume and the workload's domain()."""

import inspect
import math
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker.adapters import roles
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay.reading import replay_of


class Domain:
    def __init__(self, subject: Subject, programs: Programs) -> None:
        self._conditions = subject.terms.assume
        self._function = programs.run({}, lambda: programs.of_workload("domain"))
        self._replay = replay_of(subject, programs.files)
        self._entry = programs.run({}, lambda: programs.lookup(subject.entry_path, subject.entry))

    def broken(self, inputs: Inputs) -> str | None:
        """The first condition that these inputs do not meet."""
        if not self._conditions and not callable(self._function):
            return None
        for condition in [*self._conditions, *["domain()"] * callable(self._function)]:
            try:
                with roles.surroundings():
                    if not self._holds(condition, inputs):
                        return condition
            except Exception as error:
                raise KernelOptError(
                    f"`{condition}` cannot be evaluated on ({inputs}): {type(error).__name__}: {error}"
                ) from error
        return None

    def require(self, inputs: Inputs) -> None:
        if condition := self.broken(inputs):
            raise KernelOptError(f"the workload itself ({inputs}) does not meet `{condition}`")

    def _holds(self, condition: str, inputs: Inputs) -> bool:
        arguments = inputs.arguments
        if condition not in self._conditions:
            return bool(self._function(*arguments))
        return bool(eval(condition, {"torch": torch, "math": math, "args": arguments, **self.named(inputs)}))

    def named(self, inputs: Inputs) -> dict[str, Any]:
        arguments = inputs.arguments
        if self._replay:
            names = (name.strip("*=") for name in self._replay.calls[inputs.recipe.call].parameters)
            return dict(zip(names, arguments, strict=True))
        is_model = isinstance(self._entry, type)
        try:
            signature = inspect.signature(self._entry.forward if is_model else self._entry)
            bound = signature.bind(*[None] * is_model, *arguments)
        except (TypeError, ValueError, AttributeError):
            return {}
        bound.apply_defaults()
        return dict(bound.arguments)
