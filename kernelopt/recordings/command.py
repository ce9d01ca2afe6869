"""Runs the user's command with the recorder in each Python that it starts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernelopt.errors import KernelOptError
from kernelopt.pool.control import Control

RECORDER = Path(__file__).parent.parent / "worker" / "recorder"
POLL_S = 0.05
GRACE_S = 5


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    folder: Path
    output: IO[bytes] | int | None = None  # for its standard output, and its errors too if it is `detached`
    detached: bool = False  # it has no terminal, and stopping it stops its children too
    environment: Mapping[str, str] | None = None  # ours, unless it is given


def prepare(scratch: Path, project: Path, most_bytes: int) -> None:
    """Lays out the recorder, its orders and its spool."""
    shutil.copytree(RECORDER, scratch / "_kernelopt_recorder", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(RECORDER / "startup.py", scratch / "sitecustomize.py")
    (scratch / "orders.json").write_text(json.dumps({"project": str(project), "bytes": most_bytes}), "utf-8")
    (scratch / "spool" / "values").mkdir(parents=True)


def run(command: Command, scratch: Path, control: Control) -> int:
    """Its exit status, as a shell would give it."""
    environment = dict(os.environ if command.environment is None else command.environment)
    path = os.pathsep.join(filter(None, [str(scratch), environment.get("PYTHONPATH")]))
    try:
        process = subprocess.Popen(
            command.words,
            cwd=command.folder,
            env=environment | {"PYTHONPATH": path},
            stdin=subprocess.DEVNULL if command.detached else None,
            stdout=command.output,
            stderr=command.output if command.detached else None,
            start_new_session=command.detached,
            close_fds=command.detached,
        )
    except (OSError, ValueError) as error:
        raise KernelOptError(f"cannot run {command.words[0]}: {getattr(error, 'strerror', error)}") from error
    while process.poll() is None:
        if control.abort.wait(POLL_S):
            _stop(process, command.detached)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _stop(process: subprocess.Popen[bytes], with_children: bool) -> None:
    send = os.killpg if with_children else os.kill
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        send(process.pid, signal.SIGTERM)
        process.wait(GRACE_S)
    with contextlib.suppress(ProcessLookupError):
        if with_children or process.poll() is None:
            send(process.pid, signal.SIGKILL)
    process.wait()
