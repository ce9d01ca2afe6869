"""Runs a shell command of the user's, within a time limit, and keeps only the end of its output."""

import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernelopt.errors import Aborted
from kernelopt.pool.control import Control
from kernelopt.system.family import started
from kernelopt.system.janitor import APART

KEPT_BYTES = 8000
POLL_S = 0.05


@dataclass(frozen=True)
class Exit:
    status: int | None  # None if it ran out of time
    output: str


def run_shell(
    command: str, folder: Path, scratch: Path, environment: Mapping[str, str], limit_s: float, control: Control
) -> Exit:
    """All that the command has started ends with it."""
    deadline, tail = time.monotonic() + limit_s, bytearray()
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    with started(command, environment, scratch, shell=True, cwd=folder, **streams, **APART) as family:
        reader = threading.Thread(target=_keep_end, args=(family.process.stdout, tail), daemon=True)
        reader.start()
        while (status := family.process.poll()) is None and time.monotonic() < deadline:
            if control.abort.wait(POLL_S):
                raise Aborted
        family.end()
    reader.join(timeout=2)
    return Exit(None if status is None else as_shell_status(status), tail.decode(errors="replace"))


def as_shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def _keep_end(output: IO[bytes], tail: bytearray) -> None:
    with output:
        while chunk := output.read(1 << 16):
            tail[:] = (tail + chunk)[-KEPT_BYTES:]
