"""Counts the work that a launcher hands to torch."""

import collections
from collections.abc import Callable
from typing import Any

import torch

from kernelopt.jobs.records import VENDOR_CALLS
from kernelopt.worker.guards import FILLED, UNINITIALIZED, Interceptor
from kernelopt.worker.tensors import storage_id, tensors_in

# Moving, converting and clearing data is a launcher's ordinary business.
HOUSEKEEPING = {
    *("contiguous", "clone", "copy", "to", "type", "type_as", "reshape", "flatten", "pad"),
    *("float", "double", "half", "bfloat16", "int", "long", "bool", "zero", "fill", "tensor"),
}
EXPORTS = {"numpy", "tolist", "array"}  # to compute on the host
REDUCTIONS = {"sum", "mean", "amax", "amin", "max", "min", "any", "all", "logsumexp"}
LARGE = 1 / 4  # of the largest input


class TorchCalls(Interceptor):
    """Library calls, and other arithmetic that adds up to a fair share of the inputs' size, in however many pieces.

    Combining the partial results that kernels wrote, or their small outputs, is not the kernels' work.
    """

    def __init__(self, arguments: Any, after_step: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        inputs = tensors_in(arguments)
        self._largest = max(inputs, key=lambda tensor: tensor.numel(), default=torch.empty(1))
        self._from_inputs = set(map(storage_id, inputs))
        self._after_step = after_step
        self._calls: collections.Counter[str] = collections.Counter()
        self._volumes: collections.Counter[str] = collections.Counter()

    @property
    def counts(self) -> dict[str, int]:
        large = LARGE * self._largest.numel()
        return {name: n for name, n in self._calls.items() if name in VENDOR_CALLS or self._volumes[name] >= large}

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        operation = name.partition(".")[0].strip("_")  # torch.ops.aten.mm.default is "mm.default"
        operands, results = tensors_in([args, kwargs]), tensors_in(result)
        if operation in UNINITIALIZED | FILLED:
            self._from_inputs.difference_update(map(storage_id, results))
        elif operation in VENDOR_CALLS | EXPORTS or _computes(name, operands, results):
            if operation not in HOUSEKEEPING:
                self._calls[operation] += 1
                self._volumes[operation] += max((self._volume(operation, each) for each in operands), default=0)
            derived = any(storage_id(operand) in self._from_inputs for operand in operands)
            (self._from_inputs.update if derived else self._from_inputs.difference_update)(map(storage_id, results))
            self._after_step()
        return result

    def _volume(self, operation: str, operand: torch.Tensor) -> int:
        size, largest = operand.numel(), self._largest
        if storage_id(operand) in self._from_inputs:
            return size if operand.untyped_storage().nbytes() >= LARGE * largest.nbytes else 0
        if operation in REDUCTIONS:
            return size if size == largest.numel() and operand.dim() <= largest.dim() else 0
        return size if operand.untyped_storage().nbytes() > largest.numel() * operand.element_size() / 2 else 0


def _computes(name: str, operands: list[torch.Tensor], results: list[torch.Tensor]) -> bool:
    """Whether the call made or changed data, where a view or a question about a tensor does neither."""
    in_place = name.endswith("_") and name not in ("__get__", "__getitem__", "requires_grad_")
    sources = set(map(storage_id, operands))
    return any(in_place or storage_id(result) not in sources for result in results)
