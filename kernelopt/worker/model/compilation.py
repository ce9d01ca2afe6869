"""One compilation of a model, in which other code can be put in the place of Inductor's without compiling again."""

import ast
import collections
import contextlib
import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Region
from kernelopt.jobs.model import Argument, Graph, Options, Step
from kernelopt.worker import timer
from kernelopt.worker.adapters import inductor
from kernelopt.worker.model import wrapper
from kernelopt.worker.model.runtime.backend import backend_for
from kernelopt.worker.model.runtime.optimized import install
from kernelopt.worker.model.runtime.replay import recurrent_layers, replaying
from kernelopt.worker.model.runtime.stitching import entry_of, generated_call, key_of, stitched
from kernelopt.worker.model.structures import Arguments
from kernelopt.worker.tensors import brief

FRAME = re.compile(r'File "(.*)", line (\d+)')
Place = tuple[str, int]  # a graph's key, and a statement of it


@dataclass(frozen=True)
class _Made:
    graph: Any  # Inductor's
    call: Any  # as Inductor made it
    weights: list[int] | None
    key: str
    lines: dict[str, int]  # of the model's file, by node

    @property
    def scope(self) -> dict[str, Any]:
        return dict(generated_call(self.call).__globals__)


class _Reached(BaseException):
    """No Exception, which the model might catch."""


class Compilation:
    def __init__(self, model: torch.nn.Module, options: Options, is_models_file: Callable[[str], bool]) -> None:
        self._made: list[_Made] = []
        self._is_models_file, self.layers = is_models_file, recurrent_layers(model)
        self.padded = set[str]()
        self.call = torch.compile(model, backend=backend_for(options, self._note, self.padded), dynamic=False)

    def _note(self, graph: Any, traced: Any, weights: list[int] | None) -> None:
        frames = {node.name: FRAME.findall(node.meta.get("stack_trace") or "") for node in traced.graph.nodes}
        lines = {name: int(line) for name, each in frames.items() for file, line in each if self._is_models_file(file)}
        self._made.append(_Made(graph, graph.current_callable, weights, key_of(graph.source_code), lines))

    @property
    def sources(self) -> dict[str, str]:
        return {each.key: each.graph.source_code for each in self._made}

    @property
    def has_replayed(self) -> bool:
        calls = [each.graph.current_callable for each in self._made]
        calls += (call for layer in self.layers for call in layer.replayed.values())
        return any(getattr(call, "replays", 0) for call in calls)

    @contextlib.contextmanager
    def following(self, plan: Mapping[str, Any], scope: Mapping[str, Any]) -> Iterator[None]:
        with self._restored(), replaying(self.layers if plan["cuda_graphs"] else []):
            for each in (each for each in self._made if each.key in plan["stitches"]):
                install(each.graph, each.call, each.weights, plan, scope)
            yield

    @contextlib.contextmanager
    def _restored(self) -> Iterator[None]:
        try:
            yield
        finally:
            for each in self._made:
                each.graph.current_callable = each.call

    def waits_within(self, run: Callable[[], Any]) -> bool:
        """Whether a replayable graph waits for the GPU. Recording it would fail, and break the random generator."""

        def strictly(call: Any, inputs: list[Any]) -> Any:
            torch.cuda.set_sync_debug_mode("error")
            try:
                return call(inputs)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        with self._stitched({}, {}):
            for each in (each for each in self._made if each.weights is not None):
                each.graph.current_callable = functools.partial(strictly, each.call)
            try:
                run()
            except RuntimeError:
                return True
        return False

    def graphs(self, run: Callable[[], Any], rounds: int, head_start_ms: float) -> list[Graph]:
        """Each with its steps' times and tensors."""
        parsed = {
            key: wrapper.parse(source, f"_of_graph_{number + 1}" * bool(number))
            for number, (key, source) in enumerate(self.sources.items())
        }
        shapes: dict[Place, list[tuple[str, int]]] = {}
        spans = [self._spans(parsed, run, head_start_ms, shapes if not turn else None) for turn in range(rounds + 1)][
            1:
        ]

        def measured(made: _Made, step: Step) -> Step:
            place, found = (made.key, step.place), iter(shapes.get((made.key, step.place), ()))
            arguments = tuple(_with_shape(each, found) if step.kind == "kernel" else each for each in step.arguments)
            lines = tuple(sorted({made.lines[node] for node in step.nodes if node in made.lines}))
            time_ms = statistics.median(sum(each[place]) for each in spans)
            registers, spills = inductor.registers_and_spills(made.scope.get(step.name))
            step = replace(step, arguments=arguments, lines=lines, registers=registers, spill_bytes=spills)
            return replace(step, count=len(spans[0][place]), time_ms=time_ms)

        found = []
        for key, graph in parsed.items():
            made = next(each for each in self._made if each.key == key)
            configs = {name: inductor.chosen_config(made.scope[name]) for name in graph.kernels}
            kernels = {name: replace(graph.kernels[name], config=each) for name, each in configs.items() if each}
            found.append(replace(graph, steps=tuple(measured(made, step) for step in graph.steps), kernels=kernels))
        return found

    def _spans(
        self, parsed: dict[str, Graph], run: Callable[[], Any], head_start_ms: float, shapes: dict[Place, Any] | None
    ) -> dict[Place, list[float]]:
        marks: list[tuple[Place | None, Any]] = []

        def mark(place: Place | None, *tensors: torch.Tensor) -> None:
            marks.append((place, timer.stamp()))
            if place and shapes is not None:
                shapes[place] = [(f"{brief(each)}, strides {each.stride()}", _bytes_in(each)) for each in tensors]

        stitches = {key: dict(self._marked(graph, shapes is not None)) for key, graph in parsed.items()}
        with self._stitched(stitches, {"_mark": mark}):
            timer.time_calls(run, 1, head_start_ms)
        spans: dict[Place, list[float]] = collections.defaultdict(list)
        for (_, start), (place, stop) in itertools.pairwise(marks):
            if place:
                spans[place].append(start.elapsed_time(stop))
        return spans

    def _marked(self, graph: Graph, with_tensors: bool) -> Iterator[tuple[int, str]]:
        body = list(wrapper.statements(entry_of(ast.parse(self.sources[graph.key])).body))
        for step in graph.steps:
            tensors = [each.text for each in step.arguments if each.address and with_tensors and step.kind == "kernel"]
            after = f"_mark({(graph.key, step.place)}, {', '.join(tensors)})"
            yield step.place, "_mark(None)\n" * (step is graph.steps[0]) + f"{ast.unparse(body[step.place])}\n{after}"

    @contextlib.contextmanager
    def _stitched(self, stitches: Mapping[str, Mapping[int, str]], names: Mapping[str, Any]) -> Iterator[None]:
        with self._restored():
            for each in self._made:
                each.graph.current_callable = stitched(each.graph, each.call, stitches.get(each.key, {}), names)
            yield

    def arguments_of(self, region: Region, given: Arguments) -> list[torch.Tensor]:
        """The real tensors, as they are when the region is first reached."""
        found: list[torch.Tensor] = []

        def stop(*tensors: torch.Tensor) -> None:
            found.extend(each.detach() for each in tensors)
            raise _Reached

        with (
            self._stitched({region.graph.key: dict(region.stitches("_stop"))}, {"_stop": stop}),
            contextlib.suppress(_Reached),
        ):
            given.given_to(self.call)
        if not found:
            raise KernelOptError(f"the model does not reach {region.name} on these inputs, so its path depends on them")
        return found


def _bytes_in(tensor: torch.Tensor) -> int:
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


def _with_shape(argument: Argument, found: Iterator[tuple[str, int]]) -> Argument:
    shape, nbytes = next(found, ("", 0)) if argument.address else ("", 0)
    return replace(argument, shape=shape, nbytes=nbytes)
