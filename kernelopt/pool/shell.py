"""Runs a shell command of the user's, within a time limit, and keeps only the end of its output."""

import contextlib
import os
import select
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from kernelopt.errors import Aborted
from kernelopt.pool.control import Control

SUPERVISOR = Path(__file__).with_name("supervisor.py")
KEPT_BYTES = 8000


@dataclass(frozen=True)
class Exit:
    status: int | None  # None if it ran out of time
    output: str


def run_shell(
    command: str, folder: Path, scratch: Path, environment: Mapping[str, str], limit_s: float, control: Control
) -> Exit:
    deadline, tail, ended = time.monotonic() + limit_s, b"", False
    with subprocess.Popen(
        [sys.executable, "-I", SUPERVISOR, scratch, command],
        cwd=folder,
        env=environment,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Ctrl-C is for the front end, which decides what stops
    ) as process:
        output = cast(IO[bytes], process.stdout).fileno()
        while not ended and time.monotonic() < deadline and not control.abort.is_set():
            if select.select([output], [], [], 0.05)[0]:
                chunk = os.read(output, 1 << 16)
                tail, ended = (tail + chunk)[-KEPT_BYTES:], not chunk
        with contextlib.suppress(BrokenPipeError):
            cast(IO[bytes], process.stdin).write(b"\n")
    if control.abort.is_set():
        raise Aborted
    return Exit(process.returncode if ended else None, tail.decode(errors="replace"))
