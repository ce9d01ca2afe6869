"""The CUDA driver's memory sharing, and torch's private sleep kernel."""

import contextlib
import ctypes
import functools
import os
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

CYCLES_PER_MS = 1_800_000
LAZY_PEER_ACCESS = 1
NOT_INITIALIZED = 3


class _Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


@functools.cache
def _driver() -> ctypes.CDLL:
    torch.cuda.synchronize()  # makes torch's context the current one
    return ctypes.CDLL("libcuda.so.1")


def _as_tensor(address: int, size: int) -> torch.Tensor:
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 3}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


def allocate_shared(size: int) -> tuple[torch.Tensor, str] | None:
    """GPU memory and the handle by which another process can map it; None where the driver will not share.

    It is outside torch's allocator, so the handle exposes this buffer and nothing that lies beside it.
    """
    address, handle = ctypes.c_uint64(), _Handle()
    if _driver().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
        return None
    if _driver().cuIpcGetMemHandle(ctypes.byref(handle), address):
        _driver().cuMemFree_v2(address)
        return None
    return _as_tensor(address.value, size), bytes(handle).hex()


def open_shared(handle: str, size: int) -> torch.Tensor:
    address = ctypes.c_uint64()
    opened = _Handle.from_buffer_copy(bytes.fromhex(handle))
    if code := _driver().cuIpcOpenMemHandle_v2(ctypes.byref(address), opened, LAZY_PEER_ACCESS):
        raise RuntimeError(f"CUDA could not map the judge's buffer (error {code})")
    return _as_tensor(address.value, size)


def left_unstarted() -> contextlib.AbstractContextManager[Any]:
    """Here torch finds out whether there is a GPU without starting the driver."""
    return mock.patch.dict(os.environ, PYTORCH_NVML_BASED_CUDA_CHECK="1")


def has_started() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != NOT_INITIALIZED)
    except OSError:
        return False


def idle(milliseconds: float) -> None:
    """Keeps the current stream busy for about that long."""
    torch.cuda._sleep(int(milliseconds * CYCLES_PER_MS))  # type: ignore[no-untyped-call]
