"""The janitor's script. It reads orders, a JSON object a line, and carries them out if its input ends.

Its input ends only when the process that gave the orders has died: one that ends well kills the janitor first.
"""

import contextlib
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

PATIENCE_S = 5


def end_family(mark: str, leader: int | None) -> None:
    """Kills the processes that have the variable `mark` or are in the leader's session, and their descendants."""
    import psutil

    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        family = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                session = os.getsid(process.pid) if sys.platform != "win32" else process.pid
                is_ours = leader in (process.pid, session) or mark in process.environ()
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    family |= {process, *process.children(recursive=True)}
        if not family:
            return
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()


def main() -> None:
    orders: dict[str, Any] = {}
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            orders |= json.loads(line)
    if orders.get("mark"):
        end_family(orders["mark"], orders.get("leader"))
    for draft, file in orders.get("rename", ()):
        with contextlib.suppress(OSError):  # it was done already
            Path(draft).replace(file)
    for path in orders.get("remove", ()):
        remove(Path(path))


if __name__ == "__main__":
    main()
