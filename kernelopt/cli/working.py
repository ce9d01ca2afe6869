"""`kernelopt worker`: stands for the Python that KernelOPT is installed in, at the end of a --worker command."""

import os
import sys
from typing import NoReturn

from kernelopt.errors import KernelOptError
from kernelopt.pool.bootstrap import ARGUMENTS


def become_worker(python: str | None) -> NoReturn:
    if sys.stdin.isatty():
        raise KernelOptError('a worker is started by another KernelOPT, as in --worker "ssh gpu-box kernelopt worker"')
    try:
        os.execvp(python or sys.executable, [python or sys.executable, *ARGUMENTS])
    except OSError as error:
        raise KernelOptError(f"cannot start a worker with {python}: {error.strerror}") from error
