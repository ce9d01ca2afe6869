"""The process that a worker's command starts, and the messages to and from it."""

import collections
import contextlib
import json
import os
import queue
import shlex
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, cast

from kernelopt.errors import KernelOptError
from kernelopt.jobs import wire
from kernelopt.pool import bootstrap
from kernelopt.pool.base import WorkerLost
from kernelopt.pool.control import Control
from kernelopt.pool.environment import without_model_keys, without_secrets
from kernelopt.system.janitor import APART, Janitor
from kernelopt.system.sweep import end_family

POLL_S = 0.05
NOTE_WAITING_S = 10.0  # a scheduler's queue may take hours, so the start has no limit
LOST_S = 12 * wire.PULSE_S
# The worker limits the time of all that it runs in other processes. This limit is for its own share: get_inputs().
SILENCE_LIMIT_S = 600.0
ADVICE = "the command must end in a Python, and pass its input and further arguments on"
NO_MARK = "="  # no variable has this name, so only the command's session is ended, and not a shared SSH master


@dataclass(frozen=True)
class Route:
    words: Sequence[str]  # they end in a Python
    remote: str | None = None  # what to call it, unless it is an interpreter on this machine
    gpu: bool = True

    @classmethod
    def through(cls, words: Sequence[str], gpu: bool = True) -> "Route":
        return cls([os.path.expanduser(words[0]), *words[1:]], f"`{shlex.join(words)}`", gpu)  # noqa: PTH111


class Connection:
    """No call of it blocks on the other side, which may have gone without a word."""

    def __init__(self, route: Route, control: Control) -> None:
        self._route, self._control = route, control
        self._inbox: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._outbox: queue.Queue[bytes | None] = queue.Queue()
        self._stderr: collections.deque[str] = collections.deque(maxlen=5)
        self._has_started = self._has_pulse = False
        self._quiet_s = 0.0
        try:
            self._process = subprocess.Popen(
                [*route.words, *bootstrap.ARGUMENTS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=without_model_keys() if route.remote else without_secrets(),  # it drops the rest over there
                **APART,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise KernelOptError(f"cannot start a worker with {route.words[0]}: {cause}") from error
        self._until_started = contextlib.ExitStack()
        if route.remote:  # a command that waits in a queue does not read, and so would not see us go
            self._until_started.enter_context(Janitor()).order(mark=NO_MARK, leader=self._process.pid)
        self._outbox.put(bootstrap.opening_line(route.gpu, caches=route.remote is not None))
        tasks = (self._read_stderr, self._read_replies, self._write)
        self._threads = [threading.Thread(target=task, daemon=True) for task in tasks]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        """At the end of its input the worker exits, and its nursery ends the runners and removes the files."""
        self._outbox.put(None)
        if not self._has_started:
            self._process.terminate()  # so that a scheduler's command can leave its queue
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=10 if self._has_started else 2)
        if self._route.remote and not self._has_started:
            end_family(NO_MARK, self._process.pid)
        self._until_started.close()
        self._process.kill()
        self._process.wait()
        for thread in self._threads:
            thread.join(timeout=2)

    def send(self, message: dict[str, Any]) -> None:
        self._await_start()
        self._outbox.put(wire.frame(message))

    def receive(self, waited_s: float) -> dict[str, Any] | None:
        """None if nothing comes in a moment. `waited_s` is for how long nothing has."""
        self._control.carry_on()
        try:
            message = self._inbox.get(timeout=POLL_S)
        except queue.Empty:
            self._quiet_s += POLL_S  # not by the clock, which also runs while this process is suspended
            if self._route.remote and self._has_pulse and self._quiet_s > LOST_S:
                raise self._given_up(f"nothing has come through {self._route.remote} for {LOST_S:.0f} s") from None
            if waited_s > SILENCE_LIMIT_S:
                raise self._given_up(f"the worker was silent for {SILENCE_LIMIT_S:.0f} s, and was stopped") from None
            return None
        if message is None:
            self._inbox.put(None)
            raise WorkerLost(self._obituary())
        return message

    def _await_start(self) -> None:
        if self._has_started:
            return
        began, noted = time.monotonic(), False
        while not ((message := self.receive(0)) and "has_code" in message):
            if self._process.poll() is not None and self._quiet_s > 1:  # a child of it holds its output open
                raise WorkerLost(self._obituary())
            if not noted and (noted := time.monotonic() - began > NOTE_WAITING_S):
                name, said = self._route.remote or self._route.words[0], self._last_words()
                self._control.progress(f"waiting for {name} to start a Python: {said or ADVICE}")
        self._has_started = True
        self._until_started.close()
        self._control.excused_s.append((time.monotonic() - began) * bool(self._route.remote))
        if not message["has_code"]:
            self._outbox.put(bootstrap.worker_code())

    def _given_up(self, why: str) -> WorkerLost:
        self._process.kill()
        return WorkerLost(why)

    def _write(self) -> None:
        """A dead worker is reported, with its last words, by the reading side."""
        with contextlib.suppress(OSError), cast(IO[bytes], self._process.stdin) as stdin:
            while (data := self._outbox.get()) is not None:
                stdin.write(data)
                stdin.flush()

    def _read_replies(self) -> None:
        with cast(IO[bytes], self._process.stdout) as stdout:
            for line in stdout:
                self._quiet_s = 0.0
                with contextlib.suppress(ValueError):  # a login script may print a banner first
                    if (message := json.loads(line)) == wire.PULSE:
                        self._has_pulse = True
                    elif isinstance(message, dict):
                        self._inbox.put(message)
        self._inbox.put(None)

    def _read_stderr(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stderr:
            while line := stderr.readline(2000):
                if text := line.decode(errors="replace").removeprefix(bootstrap.PROMPT).strip():
                    self._stderr.append(text)

    def _last_words(self) -> str:
        """Before the start, the last line may be only a wrapper's note that it has failed."""
        return " ".join(list(self._stderr)[-1 if self._has_started else -3 :])

    def _obituary(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        self._threads[0].join(timeout=2)
        remote, said = self._route.remote, self._last_words()
        how = f"(status {self._process.returncode}): {said or 'it printed nothing'}"
        if self._has_started:
            return (
                f"the connection through {remote} was lost {how}" if remote else f"the worker ended unexpectedly {how}"
            )
        advice = f"; {ADVICE}" * bool(remote and not said)
        return f"{remote or self._route.words[0]} started no worker {how}{advice}"
