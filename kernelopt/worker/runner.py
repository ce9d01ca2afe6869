"""A runner: the process in which a version of the user's code is imported, compiled, called and timed.

It is told what to do and is never told what to expect. Its role is "gpu", "interpreter" or "compiler".
"""

import contextlib
import dataclasses
import importlib
import json
import socket
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs import wire
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.records import Edit, Subject
from kernelopt.worker import timer
from kernelopt.worker.adapters import compiler, launches, roles
from kernelopt.worker.entry import Call, bind_entry, observe
from kernelopt.worker.files import FileStore
from kernelopt.worker.guards import Fences, TorchCalls
from kernelopt.worker.mailbox import Mailbox
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import Packed, pack, tensors_in

# No value that a kernel writes could make a launcher raise one of these.
PLAIN_MISTAKES = (NameError, AttributeError, TypeError, ImportError)


def serve(connection: socket.socket, role: str, scratch: Path) -> None:
    files = FileStore(scratch)
    runner: Runner | None = None
    for line in connection.makefile("rb"):
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            if runner is None:
                roles.assume(role, request["arch"], request["gpu"])
                runner, reply = Runner(role, files, request), {"result": None}
            else:
                with roles.surroundings():
                    reply = {"result": runner.perform(request)}
        except BaseException as error:
            overlay = runner.edit.files if runner else None
            message = str(error) if isinstance(error, KernelOptError) else files.explain(error, overlay)
            reply = {"error": message, "kind": roles.classify(error), "healthy": runner is not None and roles.healthy()}
        connection.sendall(wire.frame(reply))


class Runner:
    """Each public method is an operation that the judge can ask for."""

    def __init__(self, role: str, files: FileStore, greeting: dict[str, Any]) -> None:
        self._subject = decode(Subject, greeting["subject"])
        self._shared_limit: int = greeting["shared_limit"]
        self._device = "cuda" if role == "gpu" else "cpu"
        self._files, self._programs = files, Programs(self._subject, files, launches.refused)
        self._mailbox = Mailbox(self._device)
        self.edit = Edit()
        self._pristine = self._working = Packed(None, [])
        self._observed: Any = None

    def perform(self, request: dict[str, Any]) -> Any:
        operation = getattr(self, request.pop("op"))
        if "edit" not in request:
            return operation(**request)
        self.edit = decode(Edit, request.pop("edit"))
        return self._programs.run(self.edit.files, lambda: operation(**request))

    def preload(self, modules: list[str]) -> None:
        for name in modules:
            with contextlib.suppress(Exception):
                importlib.import_module(name)

    def load(self) -> None:
        """Importing the edit, which perform() has done, is all there is to it."""

    def stage(self, layout: Any, sizes: list[int], address: dict[str, Any] | None) -> None:
        """Takes the next inputs. With no address only their shapes matter."""
        if address is None:
            self._pristine = self._working = Packed(layout, [torch.empty(size, dtype=torch.uint8) for size in sizes])
            return
        self._mailbox.open(address)
        self._pristine = self._mailbox.take(layout, sizes)
        # Refilling the same tensors, as a training loop does, exposes results that are cached by address.
        same = self._working.layout == layout and self._working.sizes == sizes
        self._working = self._working if same else self._pristine.copy()

    def trace(self, every_config: bool) -> dict[str, Any]:
        """The launches of a call. They are not made, unless the launcher cannot do without what they write."""
        seen, calls, failure = self._follow(every_config, skip=True)
        if failure and seen and self._device == "cuda":
            seen, calls, failure = self._follow(every_config, skip=False)
        if failure and (not seen or self._device == "cuda" or isinstance(failure, PLAIN_MISTAKES)):
            raise failure
        return {
            "launches": [[encode(each.launch), self._order(each)] for each in seen],
            "torch_calls": calls,
            "cut_short": self._files.explain(failure, self.edit.files) if failure else None,
        }

    def configs(self) -> list[Any]:
        """Each config that an autotuner of this call may choose, as a pin."""
        seen, _, _ = self._follow(every_config=True, skip=True)
        return [{each.launch.kernel: each.launch.config} for each in seen if each.launch.config]

    def compile(self, order: dict[str, Any]) -> Any:
        return encode(compiler.facts(compiler.fulfil(order), self._shared_limit))

    def call(self, poison: int | None, autotune: bool, step_limit: int | None) -> Any:
        """Calls the entry; with a poison, on fenced memory. Returns its launches, and keeps the rest for fetch()."""
        fences = Fences(poison) if poison is not None else None
        entry, arguments = self._prepare(self._pristine.copy(fences.fenced) if fences else self._refilled())
        pins = None if autotune and self._device == "cuda" else self.edit.pins
        watch = launches.Watch(self._programs.place, pins, step_limit=step_limit)
        with watch, fences or contextlib.nullcontext():
            self._observed = observe(entry, arguments)
        if self._device == "cuda":
            torch.cuda.synchronize()
        if fences:
            fences.check()
        return [encode(seen.launch) for seen in watch.seen]

    def measure_results(self) -> list[int]:
        return pack(self._observed).sizes

    def fetch(self, address: dict[str, Any]) -> Any:
        packed, self._observed = pack(self._observed), None
        self._mailbox.open(address)
        self._mailbox.put(packed)
        return packed.layout

    def time(self, repeats: int, head_start_ms: float, overwritten: list[int], pinned: bool) -> list[float]:
        entry, arguments = self._prepare(self._refilled())
        countdown = iter(range(repeats - 1, -1, -1))

        def restore() -> None:
            if next(countdown) == 0:
                torch.manual_seed(0)  # as observe() does, since the last call's output is checked
            for index in overwritten:
                self._working.storages[index].copy_(self._pristine.storages[index])

        call, self._observed = Call(entry, arguments), None
        with launches.pinned(self.edit.pins) if pinned else contextlib.nullcontext():
            call()
            timing = timer.time_calls(call, repeats, head_start_ms, restore)
        self._observed = timing.output
        return [timing.kernel_ms, timing.launcher_ms]

    def time_launches(self, repeats: int) -> Any:
        """The launches of a call, each with its own time and its binary."""
        rounds = []
        for _ in range(repeats):
            call = Call(*self._prepare(self._refilled()))
            with launches.Watch(self._programs.place, self.edit.pins, stamp=timer.stamp) as watch:
                timer.time_calls(call, 1, head_start_ms=2.0)
            rounds.append(watch.seen)
        return [
            encode(
                dataclasses.replace(
                    same[0].launch,
                    binary=compiler.facts(same[0].compiled, self._shared_limit),
                    time_ms=statistics.median(seen.stamps[0].elapsed_time(seen.stamps[1]) for seen in same),
                )
            )
            for same in zip(*rounds, strict=False)
        ]

    def count_flops(self) -> int:
        """For the edit that source.instrument.counting makes."""
        counter = launches.lend_counter(self._programs.module(self._subject.path))
        self.call(None, False, None)
        return int(counter.item())

    def _follow(self, every_config: bool, skip: bool) -> tuple[list[launches.Seen], dict[str, int], Exception | None]:
        entry, arguments = self._prepare(self._refilled())
        calls = TorchCalls(max((tensor.numel() for tensor in tensors_in(arguments)), default=0))
        # Zeros are valid indices, should the launcher use what a kernel was to have written.
        zeros = Fences(0) if self._device == "cuda" else contextlib.nullcontext()
        watch = launches.Watch(self._programs.place, self.edit.pins, every_config, skip, keep_arguments=True)
        try:
            with watch, zeros, calls:
                observe(entry, arguments)
        except Exception as error:
            return watch.seen, calls.counts, error
        return watch.seen, calls.counts, None

    def _order(self, seen: launches.Seen) -> dict[str, Any]:
        """What another process needs to compile a launch; or, where it could not, the binary itself."""
        order = compiler.order(seen.function, seen.args, seen.kwargs)
        if order is None:
            compiled = compiler.compile_launch(seen.function, seen.args, seen.kwargs)
            return {"binary": encode(compiler.facts(compiled, self._shared_limit))}
        return order

    def _refilled(self) -> Packed:
        if self._working is not self._pristine:
            for working, pristine in zip(self._working.storages, self._pristine.storages, strict=True):
                working.copy_(pristine)
        return self._working

    def _prepare(self, packed: Packed) -> tuple[Callable[..., Any], list[Any]]:
        inputs = packed.unpack()
        return bind_entry(self._programs, self._subject, inputs["init"], self._device), inputs["inputs"]
