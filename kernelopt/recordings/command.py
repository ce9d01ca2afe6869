"""Runs the user's command with the recorder in each Python that it starts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernelopt.errors import KernelOptError
from kernelopt.pool.control import Control
from kernelopt.pool.shell import as_shell_status
from kernelopt.system.family import Family, started
from kernelopt.system.janitor import APART

RECORDER = Path(__file__).parent.parent / "worker" / "recorder"
POLL_S = 0.05
GRACE_S = 5


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    folder: Path
    output: IO[bytes] | int | None = None  # for its standard output, and its errors too if it is `detached`
    detached: bool = False  # it has no terminal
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
    options = {"stdin": subprocess.DEVNULL, "stderr": command.output, **APART} if command.detached else {}
    options |= {"cwd": command.folder, "stdout": command.output, "close_fds": command.detached}
    words = [_program(command.words[0], environment), *command.words[1:]]
    with contextlib.ExitStack() as stack:
        try:
            family = stack.enter_context(started(words, environment | {"PYTHONPATH": path}, scratch, **options))
        except (OSError, ValueError) as error:
            raise KernelOptError(f"cannot run {command.words[0]}: {getattr(error, 'strerror', error)}") from error
        while family.process.poll() is None:
            if control.abort.wait(POLL_S):
                _stop(family, command.detached)
    return as_shell_status(family.process.returncode)


def _program(name: str, environment: Mapping[str, str]) -> str:
    """Windows would search our PATH and not the command's, and only for an .exe."""
    return (sys.platform == "win32" and shutil.which(name, path=environment.get("PATH"))) or name


def _stop(family: Family, has_own_group: bool) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        if has_own_group and sys.platform != "win32":
            os.killpg(family.process.pid, signal.SIGTERM)
        else:
            family.process.terminate()
        family.process.wait(GRACE_S)
    family.end()
