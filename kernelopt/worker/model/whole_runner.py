"""A runner of a whole model: it captures what Inductor makes, and calls and times the baseline or an export."""

import contextlib
import functools
import gc
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Region
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.model import Capture, Options
from kernelopt.jobs.records import Edit, Subject
from kernelopt.worker import timer
from kernelopt.worker.adapters import inductor
from kernelopt.worker.files import FileStore
from kernelopt.worker.holdings import Holdings
from kernelopt.worker.model import instance
from kernelopt.worker.model.compilation import Compilation
from kernelopt.worker.model.instance import Maker
from kernelopt.worker.model.region_runner import for_travel
from kernelopt.worker.model.runtime.optimized import Optimized
from kernelopt.worker.model.runtime.signature import signature_of
from kernelopt.worker.model.structures import Arguments, Call, plain
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import raw_bytes

VERSIONS = 4  # of the model that one runner may compile
WARM_CALLS = 3  # an export records its CUDA graphs in the second
TIMING_MS, MOST_REPEATS = 40.0, 30
LAUNCH_BOUND = 1.02  # the time over the GPU's own, from which CUDA graphs are tried
SHORT_STEP_MS = 0.05  # and between steps this short, the gaps on the GPU itself count


class WholeRunner:
    """Each public method, here and in Holdings, is an operation that the judge can ask for."""

    def __init__(self, role: str, files: FileStore, greeting: dict[str, Any]) -> None:
        self._subject, self._files = decode(Subject, greeting["subject"]), files
        self._device = "cuda" if role == "gpu" else "cpu"
        self._programs = Programs(self._subject, files, instance.importing)
        self._maker = Maker(self._subject, self._programs, self._device)
        self._held, self._compilations = Holdings(self._device), dict[str, Compilation]()
        self._given: tuple[int, Arguments] | None = None
        self._racer: Any = None
        self.edit = Edit()
        inductor.use_cache(files.scratch / "inductor")
        self._for_gates: bool = greeting["cached"]
        if self._for_gates:
            inductor.compile_alone()
        else:
            inductor.allow_compilations(VERSIONS)

    def perform(self, request: dict[str, Any]) -> Any:
        name = request.pop("op")
        self.edit = decode(Edit, request.pop("edit", {}))
        return (getattr(self, name, None) or getattr(self._held, name))(**request)

    def preload(self, modules: list[str]) -> None:
        """The user's file, which may import a large package. No candidate has been seen yet."""
        self._programs.run({}, lambda: None)

    def release(self) -> None:
        self._given = None
        self._held.release()

    def capture(self, options: Options, seed: int) -> Any:
        compilation, given = self._compiled(options, seed), self._inputs(seed)
        run = Call(given, compilation.call)
        once = timer.time_calls(run, 1, 0.0)
        repeats, host_ms = _repeats(max(once.kernel_ms, once.launcher_ms)), once.launcher_ms
        del once
        time_ms, host_ms = _times(run, repeats)
        head_start_ms = _head_start(3 * host_ms)
        busy_ms = _times(run, 3, head_start_ms)[0]
        graphs = compilation.graphs(run, 3, head_start_ms)
        if _waits(run, host_ms, head_start_ms):  # that part of the host's time shrinks with the kernels
            host_ms = max(host_ms - sum(step.time_ms for graph in graphs for step in graph.steps), 0.0)
        signature = tuple(signature_of((given.args, given.kwargs)))
        launched, replayed_ms = sum(step.count for graph in graphs for step in graph.steps), None
        is_launch_bound = time_ms > LAUNCH_BOUND * busy_ms or busy_ms < SHORT_STEP_MS * launched
        if (is_launch_bound or compilation.layers) and not compilation.waits_within(run):
            with compilation.following({"stitches": {each.key: {} for each in graphs}, "cuda_graphs": True}, {}):
                _times(run, WARM_CALLS)
                replayed_ms = _times(run, repeats)[0] if compilation.has_replayed else None
        padded = tuple(sorted(compilation.padded))
        return encode(Capture(options, tuple(graphs), signature, time_ms, host_ms, busy_ms, replayed_ms, padded))

    def hold(self, options: Options, region: Any, seed: int) -> None:
        """Its result is what that region is given."""
        wanted = decode(Region, region)
        self._held.observed = for_travel(wanted, self._compiled(options, seed).arguments_of(wanted, self._inputs(seed)))
        self._given = None  # the region may overwrite them

    def time_stitched(self, options: Options, repeats: int, seed: int) -> float:
        """Only ranks: an export's plan is followed within the compilation that this runner has."""
        compilation = self._compiled(options, seed)
        run, scope = Call(self._inputs(seed), compilation.call), self._export()
        with compilation.following(scope.PLAN, vars(scope)) if scope else contextlib.nullcontext():
            _times(run, WARM_CALLS if scope and scope.PLAN["cuda_graphs"] else 1)
            return _times(run, repeats)[0]

    def call(self, seed: int, unsettled: bool, written: list[int], again: bool) -> list[float]:
        """On a new model. With `again`, the call has others before and after it. Returns what it began with."""
        model = self._maker.model()
        if self._for_gates:  # it keeps the user's limit of recompilations, which the last model has drawn on
            torch.compiler.reset()
        with self._as_users_would(model) as call:
            buffers = [(each, each.clone()) for each in map(raw_bytes, model.buffers())]
            for number in range(max(WARM_CALLS * again, unsettled)):
                self._maker.inputs(seed + 1 + number).given_to(call)
            for buffer, before in buffers:
                buffer.copy_(before)
            if unsettled:
                instance.unsettle(model)
            given = self._maker.inputs(seed)
            began = instance.fingerprint([*given.tensors, *model.parameters()])
            self._held.observed = instance.observed(call, model, given, written)
            kept = [place for place in range(len(given.tensors)) if place not in written]
            if any(instance.fingerprint([given.tensors[place]]) != began[place : place + 1] for place in kept):
                raise KernelOptError("it writes to an input that the model leaves unchanged")
            if again:
                self._maker.inputs(seed + 1).given_to(call)
        return began

    def prepare_race(self, seed: int, cpus: list[int]) -> None:
        """Cores differ in speed, so both sides of a race get the same ones."""
        with self._as_users_would(self._model) as self._racer:
            _times(Call(self._inputs(seed + 1), self._racer), WARM_CALLS)
        self._inputs(seed)
        gc.collect()
        os.sched_setaffinity(0, cpus)

    def lap(self, seed: int, repeats: int, keep: bool) -> list[float]:
        given, self._held.observed = self._inputs(seed), None
        if keep:
            torch.manual_seed(0)
        run = Call(given, self._racer)
        timing = timer.time_calls(run, repeats, 0.0, run.prepare, apart=True)
        self._held.observed = {"output": plain(timing.output)} if keep else None
        _require_planned(self._racer)
        return [timing.kernel_ms, timing.launcher_ms]

    @functools.cached_property
    def _model(self) -> torch.nn.Module:
        return self._maker.model()

    def _inputs(self, seed: int) -> Arguments:
        if self._given is None or self._given[0] != seed:
            self._given = None
            self._given = seed, self._maker.inputs(seed)
        return self._given[1]

    def _compiled(self, options: Options, seed: int) -> Compilation:
        if (key := json.dumps(options, sort_keys=True)) not in self._compilations:
            home = self._subject.entry_path
            made = Compilation(self._model, options, lambda file: self._files.snapshot_path(file) == home)
            try:
                for _ in range(2):
                    self._inputs(seed).given_to(made.call)
            except torch._dynamo.exc.TorchRuntimeError:
                self._inputs(seed).given_to(self._model)  # if the model is at fault, this error has the cause and line
                raise
            self._compilations[key] = made
        return self._compilations[key]

    def _export(self) -> ModuleType | None:
        if not self.edit.files:
            return None
        tree = self._files.tree(self.edit.files)
        if (name := f"kernelopt_export_{tree.name}") not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, tree / self._subject.path)
            assert spec is not None and spec.loader is not None
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            sys.modules[name] = module
        return sys.modules[name]

    @contextlib.contextmanager
    def _as_users_would(self, model: torch.nn.Module) -> Iterator[Callable[..., Any]]:
        call = export.optimize(model) if (export := self._export()) else torch.compile(model)
        yield call
        _require_planned(call)


def _require_planned(call: Any) -> None:
    if type(call).__name__ == Optimized.__name__ and call.fallback:
        raise KernelOptError(f"it falls back to plain torch.compile: {call.fallback}")


def _repeats(time_ms: float) -> int:
    return int(min(max(TIMING_MS / max(time_ms, 1e-3), 3), MOST_REPEATS))


def _head_start(host_ms: float) -> float:
    return min(1.0 + 1.5 * host_ms, 5 * timer.LONGEST_HEAD_START_MS)


def _waits(run: Call, host_ms: float, head_start_ms: float) -> bool:
    """Whether the model waits for the GPU, as at `.item()`. Its host is then held up by a head start too."""
    return all(_times(run, 1, head_start_ms)[1] > host_ms + head_start_ms / 2 for _ in range(2))


def _times(run: Call, repeats: int, head_start_ms: float = 0.0) -> tuple[float, float]:
    """With no head start, as gate 4 times them."""
    timing = timer.time_calls(run, repeats, head_start_ms, run.prepare, apart=not head_start_ms)
    return timing.kernel_ms, timing.launcher_ms
