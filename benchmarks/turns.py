"""A benchmark's own work on the GPU takes turns with KernelOPT's runs, and with its other processes."""

import contextlib
import threading
from collections.abc import Iterator

import torch

from kernelopt.worker.lease import lease, lease_file

_turn = threading.local()


@contextlib.contextmanager
def our_turn() -> Iterator[None]:
    """It nests, since a call that is being timed may compile again, and autotune."""
    if getattr(_turn, "is_ours", False):
        yield
        return
    with lease(lease_file(str(torch.cuda.get_device_properties(0).uuid))):
        _turn.is_ours = True
        try:
            yield
        finally:
            _turn.is_ours = False
