"""Sets a process up to run kernels on a GPU, to interpret them, or only to compile them."""

import contextlib
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import triton_key

from kernelopt.worker.adapters import interpreter
from kernelopt.worker.adapters.absent_cuda import CUDA, NO_CUDA, InPlaceOfCuda, NeedsGpu, stand_in
from kernelopt.worker.guards import OutOfBounds

# Only torch's own allocator raises OutOfMemoryError. A context, a module and a library's handle take memory too.
NO_MEMORY = ("CUDA error: out of memory", "[CUDA]: out of memory", "_STATUS_ALLOC_FAILED")

_role, _has_gpu, _arch = "gpu", True, 0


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
        return CUDA

    def __getattr__(self, name: str) -> Any:
        if not _has_gpu and name == "utils":
            return SimpleNamespace(get_device_properties=torch.cuda.get_device_properties)
        if not _has_gpu:
            raise NeedsGpu(f"it asks Triton's GPU driver for `{name}`")
        return getattr(triton.runtime.driver.default, name)


def assume(role: str, arch: int, has_gpu: bool) -> None:
    global _role, _has_gpu, _arch
    _role, _has_gpu, _arch = role, has_gpu, arch
    torch.set_num_threads(1 if role != "gpu" else torch.get_num_threads())
    # A GPU's backward pass would run in a thread of autograd's, unseen by what watches lines and launchers.
    torch.autograd.set_multithreading_enabled(False)
    if role == "gpu":
        torch.zeros(1, device="cuda")
    else:
        triton.runtime.driver.set_active(_CompilerDriver(arch))
    if role == "interpreter":
        interpreter.mend()
    elif role == "gpu":
        prepare_to_compile()
    if not has_gpu:
        stand_in(role, arch)


def absent_arch() -> int | None:
    """The architecture that this process stands in for, if it has no GPU."""
    return None if _has_gpu else _arch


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
        if isinstance(error, torch.OutOfMemoryError) or any(text in str(error) for text in NO_MEMORY):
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
