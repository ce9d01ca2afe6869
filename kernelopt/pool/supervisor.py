"""A script that runs a shell command and then ends all that it started: supervisor.py SCRATCH COMMAND.

A byte on standard input stops the command. So does the end of that input, which means that the front end was killed
and cannot remove its scratch folder.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def main(scratch: str, command: str) -> int:
    if sys.platform == "linux":  # a daemon that leaves the command's session then becomes our child, and not init's
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    shell = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)
    abandoned = False
    while shell.poll() is None:
        if select.select([0], [], [], 0.05)[0]:
            abandoned = not os.read(0, 1)
            break
    with contextlib.suppress(OSError):
        os.killpg(shell.pid, signal.SIGKILL)
    status = shell.wait()
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if abandoned:
        shutil.rmtree(scratch, ignore_errors=True)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
