"""Poisons and fences the memory that a launcher is given or allocates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kernelopt.worker.adapters.dispatcher import within
from kernelopt.worker.tensors import raw_bytes, view_of

POISON = 0xFF  # NaN in every float type, and -1 in the integers
OTHER_POISON = 0x11  # a second run with this one tells poison from a true -1
FENCE_BYTES = 1 << 16
UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FILLED = {
    f"{prefix}{fill}{suffix}"
    for fill in ("zeros", "ones", "full")
    for prefix, suffix in [("", ""), ("", "_like"), ("new_", "")]
}


class OutOfBounds(IndexError):
    """An access outside every tensor that the kernel was given."""


def holds_only(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    """Which elements consist of that byte."""
    bits = getattr(torch, f"int{8 * min(tensor.element_size(), 8)}")
    pattern = torch.full((bits.itemsize,), byte, dtype=torch.uint8, device=tensor.device).view(bits)[0]
    return (tensor.real if tensor.element_size() > 8 else tensor).detach().view(bits) == pattern


class Interceptor(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self.intercept(getattr(func, "__name__", ""), within(self, func), list(args), dict(kwargs or {}))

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
                    raise OutOfBounds(
                        f"a write out of bounds, {side} a tensor of {buffer.numel() - 2 * FENCE_BYTES} bytes"
                    )
