"""Answers a launcher's questions about CUDA in a process that has none."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, NoReturn
from unittest import mock

import torch

from kernelopt.worker.guards import Interceptor

# What torch says when asked for a GPU that it does not have.
NO_CUDA = (
    "not compiled with CUDA",
    "No CUDA GPUs",
    "no NVIDIA driver",
    "dummy base class",
    "requires CUDA support",
    "CUDA generator",
    "has no attribute '_cuda_",
)
CUDA = torch.device("cuda", 0)
# In the interpreter there are few, so that a persistent kernel's loop goes round on a small input.
MULTIPROCESSORS = {"interpreter": 4, "compiler": 132}
LIBRARIES = ("torch.", "triton.", "helion.", "kernelopt.")


class NeedsGpu(RuntimeError):
    """The code is not at fault: it asks for something that only a GPU has."""


class InPlaceOfCuda(Interceptor):
    """Code that asks for CUDA tensors gets another device's, and is told that they are what it asked for."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        attribute = getattr(func, "__self__", None) if name == "__get__" else None
        if name == "cuda":
            return args[0]
        if attribute is torch.Tensor.is_cuda:
            return True
        if attribute is torch.Tensor.device and _asked_by_user():
            return CUDA
        if _names_cuda(kwargs.get("device")):
            kwargs["device"] = self._device
        if name == "to" and len(args) > 1 and _names_cuda(args[1]):
            args[1] = self._device
        return func(*args, **kwargs)


def _asked_by_user() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("intercept", "__torch_function__"):
        frame = frame.f_back
    return not f"{frame.f_globals.get('__name__')}.".startswith(LIBRARIES)


def _names_cuda(device: object) -> bool:
    return isinstance(device, int) or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


class _Properties:
    def __init__(self, role: str, arch: int) -> None:
        self.multi_processor_count, self.warp_size = MULTIPROCESSORS[role], 32
        self.major, self.minor = divmod(arch, 10)
        self.name = f"NVIDIA sm_{arch}"  # libraries look for the maker in it as they are imported

    def __getitem__(self, name: str) -> Any:
        """As Triton's driver has them."""
        return getattr(self, {"multiprocessor_count": "multi_processor_count", "warpSize": "warp_size"}.get(name, name))

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsGpu(f"it asks for the GPU's {name}")


class _OnlyStream:
    cuda_stream, device = 0, CUDA

    def synchronize(self) -> None:
        """Nothing runs ahead of the host here."""


class _Nowhere(contextlib.nullcontext[None]):
    def __init__(self, place: object) -> None:
        super().__init__()


def with_multiprocessors(count: int | None) -> contextlib.AbstractContextManager[Any]:
    """Here the card that stands in has as many as the real one."""
    if count is None:
        return contextlib.nullcontext()
    return mock.patch.object(torch.cuda.get_device_properties(), "multi_processor_count", count)


def stand_in(role: str, arch: int) -> None:
    stream, properties = _OnlyStream(), _Properties(role, arch)
    vars(torch.cuda).update(
        device=_Nowhere,
        stream=_Nowhere,
        _lazy_init=lambda: None,
        current_device=lambda: 0,
        synchronize=lambda device=None: None,
        current_stream=lambda device=None: stream,
        get_device_properties=lambda device=None: properties,
        get_device_capability=lambda device=None: divmod(arch, 10),
    )
