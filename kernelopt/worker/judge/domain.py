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


class Domain:
    def __init__(self, subject: Subject, programs: Programs) -> None:
        self._conditions = subject.terms.assume
        self._function = programs.run({}, lambda: programs.lookup(subject.workload, "domain"))
        self._entry = programs.run({}, lambda: programs.lookup(subject.entry_path, subject.entry))

    def broken(self, inputs: Inputs) -> str | None:
        """The first condition that these inputs do not meet."""
        if not self._conditions and not callable(self._function):
            return None
        arguments = inputs.arguments
        for condition in [*self._conditions, *["domain()"] * callable(self._function)]:
            try:
                with roles.surroundings():
                    if not self._holds(condition, arguments):
                        return condition
            except Exception as error:
                raise KernelOptError(
                    f"`{condition}` cannot be evaluated on ({inputs}): {type(error).__name__}: {error}"
                ) from error
        return None

    def require(self, inputs: Inputs) -> None:
        if condition := self.broken(inputs):
            raise KernelOptError(f"the workload itself ({inputs}) does not meet `{condition}`")

    def _holds(self, condition: str, arguments: list[Any]) -> bool:
        if condition not in self._conditions:
            return bool(self._function(*arguments))
        return bool(eval(condition, {"torch": torch, "math": math, "args": arguments, **self.named(arguments)}))

    def named(self, arguments: list[Any]) -> dict[str, Any]:
        is_model = isinstance(self._entry, type)
        try:
            signature = inspect.signature(self._entry.forward if is_model else self._entry)
            bound = signature.bind(*[None] * is_model, *arguments)
        except (TypeError, ValueError, AttributeError):
            return {}
        bound.apply_defaults()
        return dict(bound.arguments)
