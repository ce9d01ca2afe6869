"""The worker's loop over its standard input and output."""

import base64
import contextlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs import wire
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.kinds import KINDS, Describe, IsBusy
from kernelopt.worker.cache import Cache
from kernelopt.worker.files import FileStore
from kernelopt.worker.host import Host
from kernelopt.worker.machine import describe, is_busy, require_stack
from kernelopt.worker.nursery import Nursery


def serve(scratch: Path, cache_folder: Path | None, code: bytes) -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the user's code prints must not land between our replies
    sys.stdin = Path(os.devnull).open()  # noqa: SIM115
    os.environ.pop("TRITON_INTERPRET", None)  # each process decides that for itself
    with contextlib.suppress(Exception):  # if it cannot be imported, describe() says why
        import torch  # noqa: F401  (before the fork, so that runners start with it)
    nursery = Nursery.start(scratch, private=[replies.fileno()])
    cache, sending = Cache(cache_folder), threading.Lock()
    cache.put(code)
    cache.trim()

    def send(message: dict[str, Any]) -> None:
        with sending:
            wire.send(replies, message)

    host = Host(
        FileStore(scratch),
        nursery,
        describe(),
        lambda note: send({"note": note}),
        lambda seconds: send({"excused_s": seconds}),
    )
    inbox: queue.Queue[tuple[dict[str, Any], threading.Event]] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    threading.Thread(target=_pulse, args=(send,), daemon=True).start()
    while True:
        message, host.cancelled = inbox.get()
        for reply in _answer(message, host, cache):
            send(reply)


def _pulse(send: Callable[[dict[str, Any]], None]) -> None:
    """It also makes this side's network find out that the other has gone."""
    try:
        while True:
            send(wire.PULSE)
            time.sleep(wire.PULSE_S)
    finally:
        os._exit(0)


def _listen(requests: IO[bytes], inbox: queue.Queue[tuple[dict[str, Any], threading.Event]]) -> None:
    cancelled = threading.Event()
    try:
        for line in requests:
            message = json.loads(line)
            if message.get("cancel"):
                cancelled.set()
            else:
                cancelled = threading.Event()
                inbox.put((message, cancelled))
    finally:
        os._exit(0)  # the front end is gone; the nursery sees us go, and cleans up


def _answer(message: dict[str, Any], host: Host, cache: Cache) -> Iterator[dict[str, Any]]:
    try:
        if message.get("version") != wire.VERSION:
            raise KernelOptError(f"this worker takes jobs of version {wire.VERSION}, not {message.get('version')}")
        if "offer" in message:
            yield {"result": list(_lacking(message["offer"], host, cache))}
            return
        for name, encoded in message["files"].items():
            host.files.put(name, content := base64.b64decode(encoded))
            cache.put(content)
        job: object = decode(KINDS[message["kind"]], message["job"])
        if isinstance(job, Describe):
            yield {"result": encode(host.machine)}
            return
        require_stack(host.machine)
        if isinstance(job, IsBusy):
            yield {"result": host.machine.gpu is not None and is_busy()}
            return
        from kernelopt.worker.judge.dispatch import perform  # needs torch, which may be missing

        answer = perform(job, host)
        if isinstance(answer, Iterator):
            yield from ({"item": encode(item)} for item in answer)
            answer = None
        yield {"result": encode(answer)}
    except KernelOptError as error:
        yield {"error": host.files.anonymize(str(error))}
    except (Exception, SystemExit) as error:
        yield {"error": host.files.explain(error)}


def _lacking(offered: list[str], host: Host, cache: Cache) -> Iterator[str]:
    for name in offered:
        if (content := cache.get(name)) is None:
            yield name
        else:
            host.files.put(name, content)
