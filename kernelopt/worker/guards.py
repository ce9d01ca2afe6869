"""Watches a launcher's use of torch: poisons and fences the memory it allocates, and counts the work it hands over."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kernelopt.jobs.records import VENDOR_CALLS
from kernelopt.worker.tensors import raw_bytes, storage_id, tensors_in, view_of

POISON = 0xFF  # NaN in every float type, and -1 in the integers
OTHER_POISON = 0x11  # a second run with this one tells poison from a true -1
FENCE_BYTES = 1 << 16
UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FILLED = {
    f"{prefix}{fill}{suffix}"
    for fill in ("zeros", "ones", "full")
    for prefix, suffix in [("", ""), ("", "_like"), ("new_", "")]
}
# Moving, converting and clearing data is a launcher's ordinary business.
HOUSEKEEPING = {
    "contiguous",
    "clone",
    "copy",
    "to",
    "reshape",
    "flatten",
    "float",
    "half",
    "bfloat16",
    "zero",
    "fill",
    "tensor",
}


def holds_only(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    """Which elements consist of that byte."""
    bits = getattr(torch, f"int{8 * min(tensor.element_size(), 8)}")
    pattern = torch.full((bits.itemsize,), byte, dtype=torch.uint8, device=tensor.device).view(bits)[0]
    return (tensor.real if tensor.element_size() > 8 else tensor).detach().view(bits) == pattern


class Interceptor(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self.intercept(getattr(func, "__name__", ""), func, list(args), dict(kwargs or {}))

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class Fences(Interceptor):
    """Unwritten output shows as poison; a write just outside a tensor breaks its fence, and a read there is poison."""

    def __init__(self, poison: int) -> None:
        super().__init__()
        self._poison = poison
        self._buffers: list[torch.Tensor] = []

    def fenced(self, raw: torch.Tensor, keep: bool = True) -> torch.Tensor:
        size = raw.numel()
        buffer = torch.full((size + 2 * FENCE_BYTES,), self._poison, dtype=torch.uint8, device=raw.device)
        self._buffers.append(buffer)
        inner = raw.new_empty(0).set_(buffer.untyped_storage()[FENCE_BYTES : FENCE_BYTES + size])
        return inner.copy_(raw) if keep else inner

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        made = func(*args, **kwargs)
        if name not in UNINITIALIZED | FILLED or not made.numel() or made.is_meta or kwargs.get("pin_memory"):
            return made
        raw = self.fenced(raw_bytes(made), keep=name in FILLED)
        return view_of(raw, made.dtype, 0, made.shape, made.stride()).requires_grad_(made.requires_grad)

    def check(self) -> None:
        for buffer in self._buffers:
            for side, fence in (("before", buffer[:FENCE_BYTES]), ("past", buffer[-FENCE_BYTES:])):
                if (fence != self._poison).any():
                    raise IndexError(
                        f"a write out of bounds, {side} a tensor of {buffer.numel() - 2 * FENCE_BYTES} bytes"
                    )


class TorchCalls(Interceptor):
    """Counts library calls, and any other arithmetic on tensors of about the inputs' size."""

    def __init__(self, largest_input: int) -> None:
        super().__init__()
        self._large = largest_input / 4
        self.counts: collections.Counter[str] = collections.Counter()

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        operation, operands = name.strip("_"), tensors_in([args, kwargs])
        if operation in VENDOR_CALLS or (
            operation not in UNINITIALIZED | FILLED | HOUSEKEEPING
            and any(operand.numel() >= self._large for operand in operands)
            and _computes(name, operands, tensors_in(result))
        ):
            self.counts[operation] += 1
        return result


def _computes(name: str, operands: list[torch.Tensor], results: list[torch.Tensor]) -> bool:
    """Whether the call made or changed data, where a view or a question about a tensor does neither."""
    in_place = name.endswith("_") and name not in ("__get__", "__getitem__", "requires_grad_")
    sources = set(map(storage_id, operands))
    return any(in_place or storage_id(result) not in sources for result in results)
