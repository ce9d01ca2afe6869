"""A region of a model: one generated kernel or a run of neighbouring ones, wherever it recurs."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.jobs.model import Argument, Capture, Graph, Kernel, Step

# By graph and by place in it, the statement that takes the place of Inductor's. All but the last of a run are empty.
Stitches = dict[str, dict[int, str]]


@dataclass(frozen=True)
class Parameter:
    name: str
    first: Argument
    written: bool
    needed: bool  # afterwards, by the rest of the model

    @property
    def is_result(self) -> bool:
        return self.written and self.needed

    @property
    def is_blank(self) -> bool:
        return self.first.access == "fill"


@dataclass(frozen=True)
class Region:
    graph: Graph
    number: int  # of that graph
    runs: tuple[tuple[Step, ...], ...]  # each place where it occurs

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.runs[0]

    @property
    def name(self) -> str:
        """Of its launcher."""
        first, last = (self.graph.steps.index(self.steps[end]) + 1 for end in (0, -1))
        span = f"step_{first}" if first == last else f"steps_{first}_to_{last}"
        return f"graph_{self.number + 1}_{span}" if self.number else span

    @property
    def kernels(self) -> list[Kernel]:
        return [self.graph.kernels[step.name] for step in self.steps]

    @property
    def count(self) -> int:
        return sum(run[0].count for run in self.runs)

    @property
    def time_ms(self) -> float:
        return sum(step.time_ms for run in self.runs for step in run)

    @property
    def spare_ms(self) -> float:
        return sum(step.spare_ms for run in self.runs for step in run)

    @property
    def places(self) -> set[tuple[str, int]]:
        return {(self.graph.key, step.place) for run in self.runs for step in run}

    @property
    def parameters(self) -> list[Parameter]:
        found, counts = [], collections.Counter[str]()
        for uses in zip(*(_pointers(run).values() for run in self.runs), strict=True):
            first, written = uses[0][0], any(use.access != "read" for use in uses[0])
            needed = any(_is_needed(self.graph, run, each[0]) for run, each in zip(self.runs, uses, strict=True))
            stem = "in" if not written else "tmp" if not needed else "out" if first.access == "fill" else "in_out"
            found.append(Parameter(f"{stem}{counts[stem]}", first, written, needed))
            counts[stem] += 1
        return found

    @property
    def least_bytes(self) -> int:
        """What one fused kernel would have to move."""
        return sum(each.first.nbytes * ((not each.is_blank) + each.is_result) for each in self.parameters)

    def stitches(self, launcher: str | None = None) -> Iterator[tuple[int, str]]:
        for run in self.runs:
            yield from ((step.place, "") for step in run[:-1])
            yield (
                run[-1].place,
                f"{launcher or self.name}({', '.join(each[0].text for each in _pointers(run).values())})",
            )


def _pointers(run: Sequence[Step]) -> dict[str, list[Argument]]:
    found: dict[str, list[Argument]] = {}
    for argument in (argument for step in run for argument in step.arguments):
        if argument.address:
            found.setdefault(argument.address, []).append(argument)
    return found


def _is_needed(graph: Graph, run: Sequence[Step], argument: Argument) -> bool:
    for step in (step for step in graph.steps if step.place > run[-1].place):
        if uses := [each.access for each in step.arguments if each.buffer == argument.buffer]:
            return set(uses) != {"fill"}
    return argument.buffer in graph.kept


def _pattern(run: Sequence[Step]) -> tuple[object, ...]:
    """Runs that share it can share a launcher."""
    addresses = list(_pointers(run))
    buffers = [uses[0].buffer for uses in _pointers(run).values()]
    given = [
        (addresses.index(each.address), each.access) if each.address else each.text for s in run for each in s.arguments
    ]
    return (*(step.name for step in run), *given, *map(buffers.index, buffers))


def regions_of(capture: Capture, length: int = 1) -> list[Region]:
    """Every region of that many launches. Those that overlap are alternatives."""
    found = []
    for number, graph in enumerate(capture.graphs):
        alike: dict[object, list[tuple[Step, ...]]] = {}
        for start in range(len(graph.steps) - length + 1):
            run = graph.steps[start : start + length]
            if all(step.name in graph.kernels and step.count for step in run):
                runs = alike.setdefault(_pattern(run), [])
                runs += [run] * (not runs or runs[-1][-1].place < run[0].place)
        found += [Region(graph, number, tuple(runs)) for runs in alike.values()]
    return found


def is_chain(region: Region) -> bool:
    """Whether each kernel after the first shares a buffer with an earlier one, without which fusing saves nothing."""
    buffers = [{each.buffer for each in step.arguments if each.buffer} for step in region.steps]
    return all(any(own & earlier for earlier in buffers[:place]) for place, own in enumerate(buffers) if place)


def stitches_of(capture: Capture, regions: Sequence[Region]) -> Stitches:
    table: Stitches = {key: {} for key in capture.keys}
    for region in regions:
        table[region.graph.key].update(region.stitches())
    return {key: dict(sorted(each.items())) for key, each in table.items()}


def stitched_regions(capture: Capture, stitches: Mapping[str, Mapping[int, str]]) -> list[Region]:
    """Raises unless the table replaces regions of this capture, and nothing else."""
    if set(stitches) != set(capture.keys):
        raise KernelOptError("it was made for other code than Inductor now generates for this model")
    names = {call.partition("(")[0] for each in stitches.values() for call in each.values() if call}
    lengths = {1} | {
        len(list(run)) + 1
        for each in stitches.values()
        for dropped, run in itertools.groupby(sorted(each.items()), key=lambda pair: not pair[1])
        if dropped
    }
    found = [region for length in sorted(lengths) for region in regions_of(capture, length) if region.name in names]
    if stitches_of(capture, found) != stitches or sum(len(each.places) for each in found) != sum(
        map(len, stitches.values())
    ):
        raise KernelOptError("its stitches replace more than generated kernels, or pass them other buffers")
    return found
