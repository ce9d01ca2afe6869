"""Runners, seen from the judge."""

import contextlib
import json
import os
import queue
import select
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs import wire
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.records import Binary, Edit
from kernelopt.worker.nursery import Nursery

LONGEST_REPLY = 64 << 20
LONGEST_MESSAGE = 2000
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
START_LIMIT_S = 120.0
# The kinds of fault that say nothing against the code, so that its gate is skipped and not failed.
NOT_ITS_FAULT = {
    "needs GPU": "it cannot run without a GPU",
    "out of memory": "the GPU ran out of memory",
    "GPU full": "the GPU has no room for another process",
}
ROOM_WAIT_S, ROOM_TRIES = 2.0, 15
NO_ROOM = ("No space left on device", "Disk quota exceeded")
Abandon = Callable[[], bool]  # whether to give up on what is under way


def never() -> bool:
    return False


class Fault(KernelOptError):
    """What a runner was asked to do raised, crashed or took too long."""

    def __init__(self, message: str, kind: str = "error", path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.path, self.line = kind, path, line


def default_memory_limit() -> int:
    """Three quarters of what the machine or its container has, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits) * 3 // 4


class Runner:
    """A runner process, which is replaced by a new one after a fault that it may not have survived."""

    def __init__(
        self, nursery: Nursery, role: str, greeting: dict[str, Any], timeout_s: float, memory_limit: int
    ) -> None:
        self._nursery, self._role, self._greeting, self.timeout_s = nursery, role, greeting, timeout_s
        self._memory_limit = memory_limit
        self._process: tuple[int, socket.socket] | None = None
        self._standing: list[dict[str, Any]] = []
        self.staged: object = None  # the inputs that it holds
        self.abandon: Abandon = never
        self.pid = 0  # of its last process

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> "Runner":
        if self._process is None:
            self._process = self._nursery.spawn(self._role)
            self.pid = self._process[0]
            try:
                for request in (self._greeting, *self._standing):
                    self._exchange(request, START_LIMIT_S)
            except Fault as fault:
                fault.kind = "GPU full" if fault.kind == "out of memory" else fault.kind  # no user's code has run
                raise
        return self

    def _start_when_there_is_room(self) -> None:
        """Another run on the card may be at its peak, and a finalist gets only one turn."""
        for left in reversed(range(ROOM_TRIES)):
            try:
                self.start()
                return
            except Fault as fault:
                if fault.kind != "GPU full" or not left or self.abandon():
                    raise
            time.sleep(ROOM_WAIT_S)

    @property
    def alive(self) -> bool:
        return self._process is not None

    def instruct(self, op: str, **request: Any) -> "Runner":
        """A request that each new process of this runner gets first."""
        self._standing.append({"op": op, **encode(request)})
        if self.alive:
            self.ask(op, **request)
        return self

    def ask(self, op: str, **request: Any) -> Any:
        self._start_when_there_is_room()
        importing = op in ("preload", "load", "warm_up")
        return self._exchange({"op": op, **encode(request)}, max(self.timeout_s, START_LIMIT_S * importing))

    def finish(self) -> None:
        """Lets the process end by itself, as one under a profiler must if there is to be a report."""
        assert self._process is not None
        self._process[1].shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + self.timeout_s
        while _resident_bytes(self.pid) and time.monotonic() < deadline:
            time.sleep(0.05)

    def stop(self) -> int:
        process, self._process, self.staged = self._process, None, None
        if process is None:
            return 0
        status = self._nursery.kill(process[0])
        process[1].close()
        return status

    def _exchange(self, request: dict[str, Any], timeout_s: float) -> Any:
        assert self._process is not None
        pid, connection = self._process
        try:
            connection.settimeout(timeout_s)
            connection.sendall(wire.frame(request))
            reply = json.loads(self._read_line(pid, connection, timeout_s))
            if "error" not in reply:
                return reply["result"]
        except Fault:
            self.stop()
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise Fault(_cause_of_death(self.stop())) from None
        if not reply.get("healthy") or reply.get("kind") == "out of memory":
            self.stop()
        if any(words in str(reply["error"]) for words in NO_ROOM):  # a fault would be journalled against the code
            raise KernelOptError(f"no room for Triton's cache or temporary files: {reply['error'][:LONGEST_MESSAGE]}")
        fault = Fault(str(reply["error"])[:LONGEST_MESSAGE], str(reply.get("kind")))
        match reply.get("place"):
            case [str(path), int(line)]:
                fault.path, fault.line = path, line
        raise fault

    def _read_line(self, pid: int, connection: socket.socket, timeout_s: float) -> bytes:
        deadline, line = time.monotonic() + timeout_s, bytearray()
        while not line.endswith(b"\n"):
            if self.abandon():
                raise Fault("it took much longer to compile than the others", "abandoned")
            if time.monotonic() > deadline:
                raise Fault(f"it did not finish in {timeout_s:g} s, and was stopped")
            if select.select([connection], [], [], 0.05)[0]:
                chunk = connection.recv(1 << 16)
                line += chunk
                if not chunk or len(line) > LONGEST_REPLY:
                    raise ConnectionError
            elif _resident_bytes(pid) > self._memory_limit:
                raise Fault(f"it took over {self._memory_limit / 2**30:.3g} GB of memory, and was stopped")
        return bytes(line)


def _resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _cause_of_death(status: int) -> str:
    if status < 0:
        return f"its process crashed ({signal.strsignal(-status)})"
    return f"its process exited with status {status}"


class Spares:
    """Runners that start, and import what they will need, ahead of time."""

    def __init__(self, make: Callable[[], Runner]) -> None:
        self._make = make
        self._threads = ThreadPoolExecutor(32)
        self._starting: list[Future[Runner]] = []
        self._ready: list[Future[Runner]] = []

    def begin(self, op: str, noting_effects: bool = False, **request: Any) -> Future[Runner]:
        """A runner for one purpose. If the request fails, it will fail again where it matters."""
        made = self._make()
        started = self._threads.submit((made.instruct("watch_effects", allowed=None) if noting_effects else made).start)
        self._starting.append(started)

        def prepare() -> Runner:
            with contextlib.suppress(Fault):
                started.result().ask(op, **request)
            return made

        return self._threads.submit(prepare)

    def prestart(self, count: int, libraries: list[str]) -> None:
        """Runners for take(), which have run none of the user's code."""
        self._ready += [self.begin("preload", modules=libraries) for _ in range(count - len(self._ready))]

    def take(self) -> Runner:
        return self._ready.pop(0).result() if self._ready else self._make()

    def take_all(self) -> list[Future[Runner]]:
        ready, self._ready = self._ready, []
        return ready

    def settle(self) -> None:
        """Creating a CUDA context stalls the GPU for others, which has doubled a timing taken beside it."""
        wait(self._starting)
        self._starting.clear()

    def close(self) -> None:
        while self._ready:
            self.take().stop()


class Compilers:
    """Compiles launches side by side, each once."""

    def __init__(self, make: Callable[[], Runner], count: int) -> None:
        self._all = [make() for _ in range(count)]
        self._idle: queue.LifoQueue[Runner] = queue.LifoQueue()
        for runner in self._all:
            self._idle.put(runner)
        self._threads = ThreadPoolExecutor(count)
        self._warming: list[Future[Any]] = []
        self._done: dict[str, Future[Binary]] = {}

    def prestart(self, count: int) -> None:
        """Each imports the baseline, so that what its package imports is there when the first candidate comes."""
        for _ in self._all[:count]:
            self._warming.append(self._threads.submit(self._ask, never, START_LIMIT_S, "warm_up", edit=Edit()))

    def submit(self, edit: Edit, order: dict[str, Any], timeout_s: float, abandon: Abandon) -> Future[Binary]:
        def build() -> Binary:
            wait(self._warming, return_when=FIRST_COMPLETED)  # sooner than a cold one would be ready
            built = order.get("binary") or self._ask(abandon, timeout_s, "compile", edit=edit, order=order)
            return decode(Binary, built)

        key = json.dumps([edit.files, order], sort_keys=True)
        known = self._done.get(key)
        if known is None or (known.done() and getattr(known.exception(), "kind", "") == "abandoned"):
            known = self._done[key] = self._threads.submit(build)
        return known

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for runner in self._all:
            runner.stop()

    def _ask(self, abandon: Abandon, timeout_s: float, op: str, **request: Any) -> Any:
        if abandon():
            raise Fault("it took much longer to compile than the others", "abandoned")
        runner = self._idle.get()
        try:
            runner.abandon, runner.timeout_s = abandon, timeout_s
            return runner.ask(op, **request)
        finally:
            self._idle.put(runner)
