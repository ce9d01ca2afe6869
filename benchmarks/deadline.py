"""Keeps a benchmark within the time for which a machine is lent. What does not fit is left for the next call."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.items import ROOT


class OutOfTime(Exception):
    """No fault of the item's, so nothing is saved of it."""


class Failed(Exception):
    """With the last that the command said."""


class Interrupted(BaseException):
    """No Exception, which a compiler might catch."""


@dataclass(frozen=True)
class Deadline:
    end: float  # by time.monotonic

    @property
    def left_s(self) -> float:
        return self.end - time.monotonic()

    def earlier(self, seconds: float) -> "Deadline":
        return Deadline(self.end - seconds)

    def require(self, seconds: float) -> None:
        if self.left_s < seconds:
            raise OutOfTime

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        """For work in the main thread. It takes effect once native code has returned."""

        def interrupt(*_: object) -> None:
            raise Interrupted

        if (left_s := self.left_s) <= 0:
            raise Interrupted
        before = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, left_s, 1)  # again, since Python drops what a finalizer raises
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)

    def run_module(
        self, words: Sequence[str], folder: Path, limit_s: float, paths: Sequence[Path] = (), **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """`python -m`, with `paths` first on its path. Past `limit_s` it has failed."""
        self.require(0)
        ours = limit_s < self.left_s
        with subprocess.Popen(
            [sys.executable, "-m", *words],
            cwd=folder,
            env=_environment(paths) | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=min(limit_s, self.left_s))
            except subprocess.TimeoutExpired as error:
                said = (error.stderr or b"").decode(errors="replace")
                raise (Failed(f"{said}stopped after {limit_s:.0f} s") if ours else OutOfTime()) from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise Failed(f"{output}{errors}".strip() or f"it ended with status {process.returncode}")
        return subprocess.CompletedProcess(process.args, 0, output, errors)


def _environment(paths: Sequence[Path]) -> dict[str, str]:
    folders = [*map(str, paths), str(ROOT), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in folders if each)}


def add_flag(parser: argparse.ArgumentParser) -> None:
    def parsed(minutes: str) -> Deadline:
        return Deadline(time.monotonic() + 60 * float(minutes))

    parser.add_argument("--minutes", dest="deadline", type=parsed, default="9.5", help="by when it ends (9.5)")
