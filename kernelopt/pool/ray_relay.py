"""A worker's command, as ssh is one: it runs a Python on a free GPU of a Ray cluster, and passes its streams on.

    ray_relay.py ADDRESS                  prints how many GPUs the cluster has
    ray_relay.py ADDRESS PYTHON WORD...   an empty PYTHON is the one that Ray runs there

It is a script, so that the actor's code travels with it, and so that Ray's threads, signal handlers and output stay
out of the front end.
"""

import contextlib
import logging
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import IO, Any, NoReturn, cast

CHUNK = 1 << 20
START_TRIES = 20
CONNECT_S = 45.0  # Ray itself would go on trying for many minutes


class Process:
    """The actor."""

    def start(self, words: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        command = [words[0] or sys.executable, *words[1:]]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        outputs = cast(list[IO[bytes]], [self._process.stdout, self._process.stderr])
        self._open = {stream.fileno(): number for number, stream in enumerate(outputs, 1)}

    def write(self, data: bytes) -> None:
        """No data is the end."""
        stdin = cast(IO[bytes], self._process.stdin)
        with contextlib.suppress(OSError):
            stdin.write(data)
            stdin.flush() if data else stdin.close()

    def read(self) -> tuple[int, bytes] | int:
        """The next piece of a stream with its number, or at last the exit status."""
        while self._open:
            descriptor = select.select(list(self._open), [], [])[0][0]
            if data := os.read(descriptor, CHUNK):
                return self._open[descriptor], data
            del self._open[descriptor]
        return self._process.wait()


def _started(ray: Any, words: Sequence[str]) -> Any:
    """Until Ray has noticed that a node is gone, it goes on placing actors there."""
    for tries_left in reversed(range(START_TRIES)):
        actor = ray.remote(num_gpus=1, num_cpus=0, max_concurrency=2)(Process).remote()
        started = actor.start.remote(words)
        while not ray.wait([started], timeout=1)[0]:
            if _is_abandoned():
                raise OSError("no GPU came free")
            _gpus(ray)
        try:
            ray.get(started)
            break
        except (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError):
            if not tries_left:
                raise
            ray.kill(actor)
            time.sleep(3)
    return actor


def _relay(ray: Any, words: Sequence[str], streams: dict[int, IO[bytes]]) -> int:
    actor = _started(ray, words)

    def forward() -> None:
        with contextlib.suppress(ray.exceptions.RayError):  # the reading side reports it
            while data := os.read(0, CHUNK):
                ray.get(actor.write.remote(data))
            ray.get(actor.write.remote(b""))

    threading.Thread(target=forward, daemon=True).start()
    while not isinstance(piece := ray.get(actor.read.remote()), int):
        streams[piece[0]].write(piece[1])
        streams[piece[0]].flush()
    return piece


def _is_abandoned() -> bool:
    """Whether the front end has gone. Its first line is still unread, so there is no end of input to see."""
    if not hasattr(select, "poll"):
        return False
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    return bool(watch.poll(0))


def _gpus(ray: Any) -> int:
    if count := int(ray.cluster_resources().get("GPU", 0)):
        return count
    raise OSError("the Ray cluster has no GPU")


def main(address: str, words: Sequence[str]) -> NoReturn:
    streams: dict[int, IO[bytes]] = {number: os.fdopen(os.dup(number), "wb") for number in (1, 2)}
    for number in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)

    def end(status: int, stream: int = 2, last_words: str = "") -> NoReturn:
        with contextlib.suppress(OSError):
            os.write(streams[stream].fileno(), f"\n{last_words}\n".encode())
        os._exit(status)  # the cluster frees what a driver held, and a clean exit would wait for a lost one

    context = f"cannot join the Ray cluster at {address}: "
    deadline = threading.Timer(CONNECT_S, end, [1, 2, f"{context}there was no answer in {CONNECT_S:.0f} s"])
    try:
        os.chdir(os.sep)  # Ray would put the current folder on the actor's import path
        os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or under `uv run` it would upload that folder
        import ray

        deadline.start()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        deadline.cancel()
        context = ""
        if words:
            end(_relay(ray, words, streams))
        end(0, 1, str(_gpus(ray)))
    except Exception as error:
        lines = str(getattr(error, "cause", None) or error).strip().splitlines() or [type(error).__name__]
        is_lost = type(error).__name__.startswith("Actor")
        end(1, 2, "its node has gone, or Ray has ended it" if is_lost else context + " ".join(lines[:3]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
