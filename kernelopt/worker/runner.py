"""A runner: the process in which a version of the user's code is imported, compiled, called and timed.

It is told what to do and is never told what to expect. Its role is "gpu", "interpreter" or "compiler".
"""

import contextlib
import dataclasses
import importlib
import json
import os
import socket
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs import wire
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.helion import Inquiry
from kernelopt.jobs.pins import Pins, in_call
from kernelopt.jobs.records import Edit, Launch, Subject
from kernelopt.worker import timer
from kernelopt.worker.adapters import absent_cuda, cache_keys, compiler, launches, roles, sampling
from kernelopt.worker.adapters.helion import searches, steering
from kernelopt.worker.effects import Effects
from kernelopt.worker.entry import Call, bind_entry, observe
from kernelopt.worker.files import FileStore
from kernelopt.worker.guards import POISON, Fences
from kernelopt.worker.handbacks import Handbacks
from kernelopt.worker.handover import TorchCalls
from kernelopt.worker.holdings import Holdings
from kernelopt.worker.lines import Goal, LineWatch
from kernelopt.worker.programs import Programs
from kernelopt.worker.streams import Streams
from kernelopt.worker.tensors import Packed, storage_id, tensors_in
from kernelopt.worker.twists import twisted

# No value that a kernel writes could make a launcher raise one of these.
PLAIN_MISTAKES = (NameError, AttributeError, TypeError, ImportError)
MOST_COUNTED = 8


def serve(connection: socket.socket, role: str, scratch: Path) -> None:
    files, pid = FileStore(scratch), os.getpid()
    runner: Runner | None = None
    for line in connection.makefile("rb"):
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            if runner is None:
                roles.assume(role, request["arch"], request["gpu"])
                runner, reply = _kind_of_runner(request)(role, files, request), {"result": None}
            else:
                with roles.surroundings():
                    reply = {"result": runner.perform(request)}
        except BaseException as error:
            overlay = runner.edit.files if runner else None
            reply = {
                "error": str(error) if isinstance(error, KernelOptError) else files.explain(error, overlay),
                "place": files.locate(error),
                "kind": roles.classify(error),
                "healthy": runner is not None and roles.healthy(),
            }
        if os.getpid() != pid:  # a fork of the user's code has no business here
            return
        connection.sendall(wire.frame(reply))


def _kind_of_runner(greeting: dict[str, Any]) -> Any:
    """Those of a model build on the one below, and only they need Inductor."""
    module, _, name = greeting.get("kind", f"{__name__}.Runner").rpartition(".")
    return getattr(importlib.import_module(module), name)


@dataclasses.dataclass(frozen=True)
class _Followed:
    seen: list[launches.Seen]
    torch_calls: dict[str, int]
    failure: Exception | None
    other_streams: bool
    disorder: str | None


class Runner:
    """Each public method, here and in Holdings, is an operation that the judge can ask for."""

    def __init__(self, role: str, files: FileStore, greeting: dict[str, Any]) -> None:
        self._subject = decode(Subject, greeting["subject"])
        self._shared_limit: int = greeting["shared_limit"]
        self._device = "cuda" if role == "gpu" else "cpu"
        self._files, self._programs = files, Programs(self._subject, files, launches.refused)
        cache_keys.mend(self._programs.unedited)
        self._held = Holdings(self._device)
        self._effects: Effects | None = None
        self._lines = LineWatch((), files.snapshot_path)
        self._pins: Pins = {}  # the edit's, for the call at hand
        self.edit = Edit()

    def perform(self, request: dict[str, Any]) -> Any:
        name = request.pop("op")
        operation = getattr(self, name, None) or getattr(self._held, name)
        if "edit" not in request:
            return operation(**request)
        self.edit = decode(Edit, request.pop("edit"))
        try:
            with self._lines if name in ("load", "call", "sample_addresses") else contextlib.nullcontext():
                return self._programs.run(self.edit.files, lambda: operation(**request))
        finally:
            if self._effects:
                self._effects.raise_refusal()

    def preload(self, modules: list[str]) -> None:
        for name in modules:
            with contextlib.suppress(Exception):
                importlib.import_module(name)

    def watch_effects(self, allowed: list[str] | None) -> None:
        self._effects = Effects(self._files.snapshot_path, allowed)

    def effects(self) -> list[str]:
        return self._effects.take_stock() if self._effects else []

    def watch_lines(self, goals: list[Any]) -> None:
        self._lines.unmet = {decode(Goal, goal) for goal in goals}

    def unmet_goals(self) -> Any:
        return encode(list(self._lines.unmet))

    def load(self) -> None:
        """Importing the edit, which perform() has done, is all there is to it."""

    def warm_up(self) -> None:
        roles.prepare_to_compile()

    def trace(self, every_config: bool) -> dict[str, Any]:
        """The launches of a call. They are not made, unless the launcher cannot do without what they write."""
        skip = True
        found = self._follow(every_config, skip)
        if found.failure and found.seen and self._device == "cuda":
            found = self._follow(every_config, skip := False)
        failure = found.failure
        if failure and (not found.seen or self._device == "cuda" or isinstance(failure, PLAIN_MISTAKES)):
            raise failure
        probe = found.other_streams and not found.disorder
        return {
            "launches": [[encode(each.launch), self._order(each)] for each in found.seen],
            "torch_calls": found.torch_calls,
            "cut_short": self._files.explain(failure, self.edit.files) if failure else None,
            "disorder": (self._follow(False, skip, probe_streams=True) if probe else found).disorder,
        }

    def configs(self) -> list[Any]:
        """Each config that an autotuner of this call may choose, as a pin."""
        seen = self._follow(every_config=True, skip=True).seen
        return [{each.launch.kernel: each.launch.config} for each in seen if each.launch.config]

    def autotuned(self) -> dict[str, str]:
        """By kernel, a hash of its code and of how this call launches it with each config."""
        found: dict[str, list[Any]] = {}
        for each in self._follow(every_config=True, skip=True).seen:
            if each.config:
                hook = getattr(each.config.pre_hook, "__qualname__", None)
                launch = encode(dataclasses.replace(each.launch, line=0))
                found.setdefault(each.launch.kernel, []).append([each.function.cache_key, hook, launch])
        return {kernel: wire.digest(json.dumps(facts).encode()) for kernel, facts in found.items()}

    def foresee(self) -> Any:
        """The launches of a call, which are neither made nor compiled."""
        return [encode(each.launch) for each in self._follow(every_config=False, skip=True).seen]

    def uses_helion(self) -> bool:
        return steering.is_in_use()

    def has_autotuner(self, inquiry: Any) -> bool:
        return searches.has(decode(Inquiry, inquiry))

    def start_autotuner(self, inquiry: Any, seed: int) -> None:
        searches.start(decode(Inquiry, inquiry), seed, self.foresee)

    def suggest(self, inquiry: Any) -> Any:
        return encode(searches.suggest(decode(Inquiry, inquiry)))

    def compile(self, order: dict[str, Any]) -> Any:
        return encode(compiler.facts(compiler.fulfil(order), self._shared_limit))

    def call(
        self,
        poison: int | None = POISON,
        autotune: bool = False,
        step_limit: int | None = None,
        skip: bool = False,
        handbacks: Sequence[str] = (),
    ) -> Any:
        """Calls the entry; with a poison, on fenced memory. Returns its launches, and keeps its results.

        With `handbacks`, the results are what the launchers in those files hand back.
        """
        held, fences = self._held, Fences(poison) if poison is not None else None
        held.forget_results()
        entry, arguments = self._prepare(held.pristine.copy(fences.fenced) if fences else held.refilled())
        watch = launches.Watch(self._programs.place, None if autotune else self._pins, skip=skip, step_limit=step_limit)
        untimed = launches.rehearsed() if autotune and self._device != "cuda" else contextlib.nullcontext()
        handed = Handbacks(lambda file: self._files.snapshot_path(file) in handbacks, lambda: len(watch.seen))
        with watch, untimed, fences or contextlib.nullcontext(), handed if handbacks else contextlib.nullcontext():
            held.observed = observe(entry, arguments)
        if handbacks:
            held.observed = {"handbacks": handed.found}
        if self._device == "cuda":
            torch.cuda.synchronize()
        if fences:
            fences.check()
        return [encode(seen.launch) for seen in watch.seen]

    def sample_addresses(self, layout: Any, sizes: list[int], multiprocessors: int | None) -> Any:
        """Checks the bounds of a sample of a call's accesses, on inputs of any size. For the interpreter."""
        with absent_cuda.with_multiprocessors(multiprocessors), sampling.sampling() as traffic:
            given = Packed(layout, [torch.empty(size, dtype=torch.uint8) for size in sizes]).unpack()
            with launches.pinned(in_call(self.edit.pins, given["call"])):
                observed = observe(bind_entry(self._programs, self._subject, given, "meta"), given["inputs"])
        for verb, side in (("load", "inputs"), ("store", "output")):
            traffic.needed[verb] = max((tensor.nbytes for tensor in tensors_in(observed[side])), default=0)
        return encode(traffic)

    def reuses_outputs(self) -> bool:
        """Whether a call returns memory that the call before it returned, which the caller may still need."""
        entry, arguments = self._prepare(self._held.refilled())
        with launches.pinned(self._pins):
            outputs = [tensors_in(observe(entry, arguments)["output"]) for _ in range(2)]
        first, second = ({storage_id(tensor) for tensor in each if tensor.numel()} for each in outputs)
        return bool(first & second - set(map(storage_id, tensors_in(arguments))))

    def time(self, repeats: int, head_start_ms: float, overwritten: list[int], pinned: bool) -> list[float]:
        held = self._held
        held.forget_results()
        call = Call(*self._prepare(held.refilled()))
        countdown = iter(range(repeats - 1, -1, -1))

        def restore() -> None:
            for index in overwritten:
                held.given.storages[index].copy_(held.pristine.storages[index])
            call.prepare()
            if next(countdown) == 0:  # the last call's results are checked
                torch.manual_seed(0)  # as observe() does
                # The allocator is about to hand out the blocks in which earlier calls left the right answer.
                blocks = [torch.empty(size, dtype=torch.uint8, device=self._device) for size in output_sizes]
                for block in blocks:
                    block.fill_(POISON)

        with launches.pinned(self._pins) if pinned else contextlib.nullcontext():
            output_sizes = [tensor.nbytes for tensor in tensors_in(call() | {"inputs": None})]
            timing = timer.time_calls(call, repeats, head_start_ms, restore)
        held.observed = timing.output
        return [timing.kernel_ms, timing.launcher_ms]

    def time_launches(self, repeats: int) -> Any:
        """The launches of a call, each with its own time and its binary."""
        self._held.forget_results()
        rounds, host_ms = [], 0.0
        for _ in range(repeats):
            call = Call(*self._prepare(self._held.refilled()))
            with launches.Watch(self._programs.place, self._pins, stamp=timer.stamp) as watch:
                # A launch that finds the GPU waiting would be charged the host's time too.
                head_start_ms = min(2.0 + 1.5 * host_ms, timer.LONGEST_HEAD_START_MS)
                host_ms = timer.time_calls(call, 1, head_start_ms).launcher_ms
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

    def count(self) -> int:
        """Shows the profiler around this process each kernel's first launch, and returns how many those are."""
        self.call(poison=None)
        counted: set[str] = set()

        def begin(launch: Launch) -> None:
            if launch.kernel not in counted and len(counted) < MOST_COUNTED:
                counted.add(launch.kernel)
                torch.cuda.profiler.start()  # type: ignore[no-untyped-call]

        entry, arguments = self._prepare(self._held.refilled())
        end = torch.cuda.profiler.stop
        with launches.Watch(self._programs.place, self._pins, before_launch=begin, after_launch=end):
            observe(entry, arguments)
        torch.cuda.synchronize()
        return len(counted)

    def count_flops(self) -> int:
        """For the edit that source.instrument.counting makes."""
        counter = launches.lend_counter(self._programs.module(self._subject.path))
        self.call(poison=None)
        return int(counter.item())

    def _follow(self, every_config: bool, skip: bool, probe_streams: bool = False) -> _Followed:
        self._held.forget_results()
        entry, arguments = self._prepare(self._held.refilled())
        streams = Streams(probe_streams) if self._device == "cuda" else None
        after_step = streams.after_step if streams else lambda: None
        calls, failure = TorchCalls(arguments, after_step), None
        # Zeros are valid indices, should the launcher use what a kernel was to have written.
        zeros = Fences(0) if streams else contextlib.nullcontext()
        watch = launches.Watch(
            self._programs.place, self._pins, every_config, skip, keep_arguments=True, after_launch=after_step
        )
        try:
            with watch, zeros, calls:
                observe(entry, arguments)
        except Exception as error:
            failure = error
        others, disorder = (streams.others_used, streams.disorder()) if streams else (False, None)
        return _Followed(watch.seen, calls.counts, failure, others, disorder)

    def _order(self, seen: launches.Seen) -> dict[str, Any]:
        """What another process needs to compile a launch; or, where it could not, the binary itself."""
        order = compiler.order(seen.function, seen.args, seen.kwargs)
        if order is None:
            compiled = compiler.compile_launch(seen.function, seen.args, seen.kwargs)
            return {"binary": encode(compiler.facts(compiled, self._shared_limit))}
        return order

    def _prepare(self, packed: Packed) -> tuple[Callable[..., Any], list[Any]]:
        self._held.given, inputs = packed, packed.unpack()
        self._pins = in_call(self.edit.pins, inputs["call"])
        entry = bind_entry(self._programs, self._subject, inputs, self._device)
        return twisted(entry, inputs["twist"]), inputs["inputs"]
