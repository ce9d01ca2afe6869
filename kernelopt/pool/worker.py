"""A worker process, seen from the outside."""

import base64
import collections
import contextlib
import json
import queue
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Self, TypeVar, cast

from kernelopt.errors import Aborted, KernelOptError
from kernelopt.jobs import wire
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.kinds import Job, Trials
from kernelopt.jobs.records import Trial
from kernelopt.pool.bootstrap import STUB, worker_sources
from kernelopt.pool.control import Control
from kernelopt.pool.environment import without_secrets

R = TypeVar("R")
# The worker limits the time of all that it runs in other processes. This limit is for its own share: get_inputs().
SILENCE_LIMIT_S = 600.0


class JobFailed(KernelOptError):
    """The worker could not do a job, or died during it."""


class Worker:
    """Runs jobs one at a time. It lives for one command, so an idle server holds no GPU memory."""

    def __init__(self, command: Sequence[str], blobs: Blobs, control: Control, gpu: bool = True) -> None:
        self._blobs, self._control = blobs, control
        self._sent: set[str] = set()
        self._inbox: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._stderr: collections.deque[str] = collections.deque(maxlen=5)
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=without_secrets() | ({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}),
                start_new_session=True,  # Ctrl-C is for the front end, which decides what stops
            )
        except OSError as error:
            raise KernelOptError(f"cannot start a worker with {command[0]}: {error.strerror}") from error
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._readers = [threading.Thread(target=read, daemon=True) for read in (self._read_replies, self._read_stderr)]
        for reader in self._readers:
            reader.start()
        self._send(worker_sources())

    @classmethod
    def local(cls, python: str, blobs: Blobs, control: Control, gpu: bool = True) -> Self:
        return cls([python, "-c", STUB], blobs, control, gpu)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """At the end of its input the worker exits, and its nursery ends the runners and removes the files."""
        with contextlib.suppress(OSError):
            self._stdin.close()
        try:
            self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for reader in self._readers:
            reader.join(timeout=5)

    def run(self, job: Job[R]) -> R:
        (message,) = self._exchange(job, lambda: False)
        return cast(R, decode(job.answer, message["result"]))

    def stream(self, job: Trials, enough: Callable[[], bool] = lambda: False) -> Iterator[Trial]:
        """Yields trials as they come. Once `enough()` holds, the worker is asked to skip the rest."""
        return (decode(Trial, message["item"]) for message in self._exchange(job, enough) if "item" in message)

    def _exchange(self, job: Job[R], enough: Callable[[], bool]) -> Iterator[dict[str, Any]]:
        files = {name: base64.b64encode(self._blobs[name]).decode() for name in job.hashes() - self._sent}
        self._sent.update(files)
        self._send({"version": wire.VERSION, "kind": type(job).__name__, "job": encode(job), "files": files})
        cancelled, heard = False, time.monotonic()
        while True:
            if self._control.abort.is_set():
                raise Aborted
            if not cancelled and (cancelled := enough()):
                self._send({"cancel": True})
            try:
                message = self._inbox.get(timeout=0.05)
            except queue.Empty:
                if time.monotonic() - heard > SILENCE_LIMIT_S:
                    self._process.kill()
                    raise JobFailed(f"the worker was silent for {SILENCE_LIMIT_S:.0f} s, and was stopped") from None
                continue
            heard = time.monotonic()
            if message is None:
                self._inbox.put(None)
                raise JobFailed(self._obituary())
            if "error" in message:
                raise JobFailed(message["error"])
            if "note" in message:
                self._control.progress(message["note"])
                continue
            yield message
            if "result" in message:
                return

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # a dead worker is reported, with its last words, by the reading side
            wire.send(self._stdin, message)

    def _read_replies(self) -> None:
        with cast(IO[bytes], self._process.stdout) as stdout:
            for line in stdout:
                with contextlib.suppress(ValueError):  # a wrapper script may print a banner first
                    if isinstance(message := json.loads(line), dict):
                        self._inbox.put(message)
        self._inbox.put(None)

    def _read_stderr(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stderr:
            while line := stderr.readline(2000):
                self._stderr.append(line.decode(errors="replace").strip())

    def _obituary(self) -> str:
        status = self._process.wait()
        self._readers[1].join(timeout=2)
        last = next((line for line in reversed(self._stderr) if line), "it printed nothing")
        return f"the worker ended unexpectedly (status {status}): {last}"
