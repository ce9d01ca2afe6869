"""A worker's scratch folder, and the process that removes it. This runs before the worker's other files exist."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import NoReturn


def make_scratch() -> Path:
    """The folder goes when this process and all its forks have gone, however and whenever they end."""
    scratch = Path(tempfile.gettempdir(), f"kernelopt-{os.urandom(6).hex()}").resolve()
    (watched, held), (awaited, ready) = os.pipe(), os.pipe()
    if not os.fork():
        _stand_by(watched, max(held, awaited, ready), scratch)
    os.close(watched)
    os.close(ready)
    os.read(awaited, 1)  # until it has left our process group, a kill of that would take it along
    os.close(awaited)
    scratch.mkdir(0o700)
    return scratch


def _stand_by(watched: int, last_descriptor: int, scratch: Path) -> NoReturn:
    try:
        os.setsid()
        # Standard error stays open, since the front end takes its end for the end of the worker.
        os.closerange(0, 2)
        os.closerange(3, watched)
        os.closerange(watched + 1, last_descriptor + 1)
        os.read(watched, 1)
        for environment in Path("/proc").glob("[0-9]*/environ"):  # the programs that runners had started
            with contextlib.suppress(OSError):
                if os.fsencode(f"TMPDIR={scratch}") in environment.read_bytes().split(b"\0"):
                    os.kill(int(environment.parent.name), signal.SIGKILL)
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)
