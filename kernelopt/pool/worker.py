"""A worker, seen from the outside."""

import base64
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, cast

from kernelopt.jobs import wire
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.kinds import Job, Trials
from kernelopt.jobs.records import Trial
from kernelopt.pool.base import JobFailed
from kernelopt.pool.connection import POLL_S, Connection, Route
from kernelopt.pool.control import Control

R = TypeVar("R")
NOTABLE_BYTES = 1 << 20


class Worker:
    """Runs jobs one at a time. It lives for one command, so an idle server holds no GPU memory."""

    width = 1

    def __init__(self, route: Route, blobs: Blobs, control: Control) -> None:
        self._blobs, self._control, self._is_remote = blobs, control, route.remote is not None
        self._sent: set[str] = set()
        self._connection = Connection(route, control)

    @classmethod
    def local(cls, python: str, blobs: Blobs, control: Control, gpu: bool = True) -> Self:
        return cls(Route([python], gpu=gpu), blobs, control)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def run(self, job: Job[R]) -> R:
        (message,) = self._exchange(self._message(job))
        return cast(R, decode(job.answer, message["result"]))

    def stream(self, job: Trials, enough: Callable[[], bool] = lambda: False) -> Iterator[Trial]:
        messages = self._exchange(self._message(job), enough)
        return (decode(Trial, message["item"]) for message in messages if "item" in message)

    def _message(self, job: Job[R]) -> dict[str, Any]:
        names = sorted(job.hashes() - self._sent)
        self._sent.update(names)
        if names and self._is_remote:
            (answer,) = self._exchange({"version": wire.VERSION, "offer": names})
            names = [name for name in names if name in answer["result"]]
            if (size := sum(len(self._blobs[name]) for name in names)) > NOTABLE_BYTES:
                self._control.progress(f"sending {size / 2**20:.1f} MB to the worker")
        files = {name: base64.b64encode(self._blobs[name]).decode() for name in names}
        return {"version": wire.VERSION, "kind": type(job).__name__, "job": encode(job), "files": files}

    def _exchange(
        self, request: dict[str, Any], enough: Callable[[], bool] = lambda: False
    ) -> Iterator[dict[str, Any]]:
        self._connection.send(request)
        cancelled, waited_s = False, 0.0
        while True:
            if not cancelled and (cancelled := enough()):
                self._connection.send({"cancel": True})
            if (message := self._connection.receive(waited_s)) is None:
                waited_s += POLL_S
                continue
            waited_s = 0.0
            if "error" in message:
                raise JobFailed(message["error"])
            if "note" in message:
                self._control.progress(message["note"])
                continue
            if "excused_s" in message:
                self._control.excused_s.append(message["excused_s"])
                continue
            yield message
            if "result" in message:
                return
