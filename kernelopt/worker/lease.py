"""One measurement at a time on each GPU, across all of a machine's KernelOPT processes."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

REPORT_EVERY_S = 0.25


def lease_file(gpu_id: str) -> Path:
    # Not TMPDIR where it can be helped: batch systems give each job its own.
    folder = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    return Path(folder, f"kernelopt-gpu-{gpu_id}.lock")


@contextlib.contextmanager
def lease(path: Path, waited: Callable[[float], None] = lambda _: None) -> Iterator[None]:
    """Holds an flock, which the kernel takes back from a holder that dies. `waited` gets each stretch of the wait."""
    descriptor = _open(path)
    try:
        held = _try_lock(descriptor)
        while not held:
            began = time.monotonic()
            while not (held := _try_lock(descriptor)) and time.monotonic() - began < REPORT_EVERY_S:
                time.sleep(0.005)
            waited(time.monotonic() - began)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    """Read-only, and created apart, so that one user's lock file serves every user."""
    with contextlib.suppress(FileExistsError):
        created = os.open(path, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    return os.open(path, os.O_RDONLY)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
