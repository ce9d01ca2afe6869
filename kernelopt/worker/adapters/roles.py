"""Sets a process up to run kernels on a GPU, to interpret them, or only to compile them."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import triton_key

from kernelopt.worker.adapters import interpreter
from kernelopt.worker.guards import Interceptor, OutOfBounds

# What torch says when asked for a GPU that it does not have.
NO_CUDA = (
    "not compiled with CUDA",
    "No CUDA GPUs",
    "no NVIDIA driver",
    "dummy base class",
    "requires CUDA support",
    "CUDA generator",
)

_role, _has_gpu = "gpu", True


class NeedsGpu(RuntimeError):
    """The code is not at fault: it asks for something that only a GPU has."""


class _CompilerDriver:
    """Lets Triton compile with no CUDA context, which would cost each compiler half a gigabyte of the GPU."""

    def __init__(self, arch: int) -> None:
        self._target = GPUTarget("cuda", arch, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        return self._target

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0) if _has_gpu else torch.device("cpu")

    def __getattr__(self, name: str) -> Any:
        if not _has_gpu:
            raise NeedsGpu(f"it asks Triton's GPU driver for `{name}`")
        return getattr(triton.runtime.driver.default, name)


class InPlaceOfCuda(Interceptor):
    """Code that asks for CUDA tensors gets another device's, and is told that they are what it asked for."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name == "cuda":
            return args[0]
        if name == "__get__" and getattr(func, "__self__", None) is torch.Tensor.is_cuda:
            return True
        if _names_cuda(kwargs.get("device")):
            kwargs["device"] = self._device
        if name == "to" and len(args) > 1 and _names_cuda(args[1]):
            args[1] = self._device
        return func(*args, **kwargs)


def _names_cuda(device: object) -> bool:
    return isinstance(device, int) or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


class _NoDevice(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()


def _no_properties(device: object = None) -> NoReturn:
    raise NeedsGpu("it asks for the GPU's properties")


def assume(role: str, arch: int, has_gpu: bool) -> None:
    global _role, _has_gpu
    _role, _has_gpu = role, has_gpu
    torch.set_num_threads(1 if role != "gpu" else torch.get_num_threads())
    if role == "gpu":
        torch.zeros(1, device="cuda")
    else:
        triton.runtime.driver.set_active(_CompilerDriver(arch))
    if role == "interpreter":
        interpreter.mend()
    elif role == "gpu":
        prepare_to_compile()
    if not has_gpu:
        vars(torch.cuda).update(device=_NoDevice, synchronize=lambda device=None: None, _lazy_init=lambda: None)
        vars(torch.cuda).update(get_device_properties=_no_properties, get_device_capability=lambda *_: divmod(arch, 10))


def prepare_to_compile() -> None:
    triton_key()  # hashes all of Triton, once; better now than in the first compilation


def surroundings() -> contextlib.AbstractContextManager[Any]:
    """What the user's code runs in."""
    return contextlib.nullcontext() if _has_gpu else InPlaceOfCuda("cpu")


def classify(error: BaseException | None) -> str:
    """The kind of a fault: "error", unless it is a stray access, or the machine or the interpreter falls short."""
    while error is not None:
        if isinstance(error, interpreter.TooLarge):
            return "too large"
        if isinstance(error, OutOfBounds):
            return "out of bounds"
        if isinstance(error, torch.OutOfMemoryError):
            return "out of memory"
        unsupported = _role == "interpreter" and isinstance(error, NotImplementedError)
        if not _has_gpu and (unsupported or isinstance(error, NeedsGpu) or any(text in str(error) for text in NO_CUDA)):
            return "needs GPU"
        error = error.__cause__
    return "error"


def healthy() -> bool:
    """After an illegal access a CUDA context is good for nothing."""
    try:
        if _role == "gpu":
            torch.cuda.synchronize()
    except Exception:
        return False
    return True
