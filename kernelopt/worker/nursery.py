"""Forks runners from a process that has imported torch but has seen neither CUDA nor a job.

So a fresh runner costs no import of torch, and holds nothing of the judge's. The nursery also outlives the judge
by a moment, however that ends, to kill the runners and remove the scratch folder. If the nursery is killed, its runners
die with it, the judge gives up, and the understudy tidies up.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

from kernelopt.worker import ncu

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
COUNTED = """
import sys
sys.path[:] = [sys.argv[1] + "/code", *filter(None, sys.path)]
import pathlib, socket
from kernelopt.worker.runner import serve
serve(socket.socket(fileno=int(sys.argv[2])), "gpu", pathlib.Path(sys.argv[1]))
"""


class Nursery:
    def __init__(self, connection: socket.socket, may_give_up: bool = False) -> None:
        self._connection, self._may_give_up = connection, may_give_up
        self._lock = threading.Lock()
        self._branches: dict[bool, Nursery] = {}  # by whether their runners interpret
        self._parents: dict[int, Nursery] = {}

    @classmethod
    def start(cls, scratch: Path, private: Sequence[int]) -> Self:
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            os.setsid()  # a kill of the judge's whole group must leave it time
            ours.close()
            for descriptor in (0, *private):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            _serve(theirs, scratch)
        theirs.close()
        return cls(ours)

    def preload(self, library: str, with_gpu: bool, interpreters: bool = True) -> None:
        """From now on runners come from nurseries that have imported it too, so that each need not.

        With `interpreters` there are two, since Triton settles on import whether it interprets.
        """
        for interprets in {not with_gpu, with_gpu if interpreters else not with_gpu} - self._branches.keys():
            self._branches[interprets] = Nursery(self._fork(f"{_role(interprets)}+{library}")[1], may_give_up=True)

    def spawn(self, role: str) -> tuple[int, socket.socket]:
        if role != "counted" and (branch := self._branches.get(role == "interpreter")):
            with contextlib.suppress(OSError, ValueError):  # it has given up, and runners import for themselves
                pid, connection = branch._fork(role)
                self._parents[pid] = branch
                return pid, connection
        return self._fork(role)

    def _fork(self, role: str) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            return self._ask({"spawn": role}, [theirs.fileno()]), ours

    def kill(self, pid: int) -> int:
        """Ends a runner and all that it started. Returns its exit status, negative for a signal."""
        return self._parents.pop(pid, self)._ask({"kill": pid}, [])

    def _ask(self, request: dict[str, Any], descriptors: list[int]) -> int:
        try:
            with self._lock:
                socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
                return int(self._connection.recv(64))
        except (ConnectionError, ValueError):
            if self._may_give_up and "spawn" in request:
                raise
            # Going on would lay the death of each runner at a candidate's door.
            os.write(2, b"the process that starts its runners was killed\n")
            os._exit(1)


def _prctl(option: int, value: int) -> None:
    with contextlib.suppress(AttributeError):  # only Linux has it
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _role(interprets: bool) -> str:
    return "interpreter" if interprets else "compiler"


def _serve(connection: socket.socket, scratch: Path, is_branch: bool = False) -> NoReturn:
    children: set[int] = set()
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # so that what a runner starts stays ours, even in a session of its own
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(connection, 256, 1)
            if not message:
                break
            request = json.loads(message)
            if "kill" in request:
                children.remove(request["kill"])
                answer = _end(request["kill"])
                _end_orphans(children)
            else:
                answer = _fork_runner(request["spawn"], descriptors[0], connection, scratch)
                children.add(answer)
            connection.sendall(str(answer).encode())
    finally:
        for pid in children:
            _signal(pid)
        for pid in children:
            os.waitpid(pid, 0)
        _end_orphans(set())
        if not is_branch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _fork_runner(role: str, descriptor: int, connection: socket.socket, scratch: Path) -> int:
    nursery = os.getpid()
    if pid := os.fork():
        os.close(descriptor)
        return pid
    try:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != nursery:
            os._exit(1)
        os.setsid()
        connection.close()
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        os.environ["TMPDIR"] = str(scratch)  # what a killed compiler leaves behind goes with the rest
        with contextlib.suppress(OSError):  # if memory runs out between two looks at it, the runner goes first
            Path("/proc/self/oom_score_adj").write_text("1000")
        role, _, library = role.partition("+")
        if role == "interpreter":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported
        if role == "counted":  # a profiler cannot join a process that is already running
            os.set_inheritable(descriptor, True)
            ncu.run_under([sys.executable, "-c", COUNTED, str(scratch), str(descriptor)], scratch)
        from kernelopt.worker.runner import serve

        if library:
            _branch(library, socket.socket(fileno=descriptor), scratch)
        serve(socket.socket(fileno=descriptor), role, scratch)
    finally:
        os._exit(1)


def _branch(library: str, connection: socket.socket, scratch: Path) -> NoReturn:
    from kernelopt.worker.adapters import cuda

    with cuda.left_unstarted():
        importlib.import_module(library)
    if cuda.has_started():  # no fork of this process could use the GPU
        os._exit(1)
    gc.freeze()  # or each collection in a runner would go through all that was imported
    _serve(connection, scratch, is_branch=True)


def _signal(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # a runner has no group of its own in its first instant
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _end(pid: int) -> int:
    _signal(pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _end_orphans(runners: set[int]) -> None:
    while orphans := _children() - runners:
        for pid in orphans:
            _end(pid)


def _children() -> set[int]:
    found = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(status.parent.name))
    return found
