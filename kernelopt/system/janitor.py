"""A small process that tidies up if this one is killed, which no `finally` can."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Self, cast

from kernelopt.system import sweep

# For Popen. Ctrl-C is for the front end, which decides what stops.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


class Janitor:
    """Orders wait in a pipe, so they hold from the moment they are given, and nobody waits for it to start."""

    def __enter__(self) -> Self:
        quiet = subprocess.DEVNULL
        words = [sys.executable, "-P", sweep.__file__]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, **APART)
        self._orders = cast(IO[bytes], self._process.stdin)
        return self

    def __exit__(self, *_: object) -> None:
        self.order(rename=(), remove=(), mark=None)  # in a Windows venv the kill reaches only a launcher at first
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._orders.close()

    def order(self, **orders: object) -> None:
        """Each takes the place of the last one of its name. sweep.py says what they mean."""
        with contextlib.suppress(OSError):  # the work goes on without a janitor that was itself killed
            self._orders.write(json.dumps(orders, default=os.fspath).encode() + b"\n")
            self._orders.flush()


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that goes at the end, or when this process is killed. It is hidden if it has a `parent`."""
    name = f"{'.' if parent else ''}kernelopt-{secrets.token_hex(6)}"
    folder = Path(parent or tempfile.gettempdir()).resolve() / name
    with Janitor() as janitor:
        janitor.order(remove=[folder])
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            sweep.remove(folder)
