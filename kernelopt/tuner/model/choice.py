"""One way to run a model, and the candidate that it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from kernelopt.exports.reading import CUDA_GRAPHS, LAYOUTS
from kernelopt.exports.regions import Region, regions_of
from kernelopt.exports.writing import export_text
from kernelopt.jobs.codec import encode
from kernelopt.jobs.model import Capture, Config, Options
from kernelopt.jobs.records import Edit, Machine
from kernelopt.search.proposer import Candidate
from kernelopt.targets.triton import TritonTarget


@dataclass(frozen=True)
class Choice:
    options: Options = field(default_factory=dict)
    cuda_graphs: bool = False
    configs: dict[str, Config] = field(default_factory=dict)  # by kernel
    opened: tuple[str, ...] = ()  # regions that are in the export as they are, for the agents to rewrite
    simplified: tuple[str, ...] = ()  # kernels, each of which has a config too

    @property
    def is_baseline(self) -> bool:
        return self == Choice()

    def without(self, kernels: Sequence[str]) -> "Choice":
        configs = {name: each for name, each in self.configs.items() if name not in kernels}
        return replace(self, configs=configs, simplified=tuple(name for name in self.simplified if name in configs))

    def regions(self, capture: Capture, opened: Sequence[Region] = ()) -> list[Region]:
        taken = {place for region in opened for place in region.places}
        tuned = (each for each in regions_of(capture) if each.kernels[0].name in self.configs)
        return sorted(
            [*opened, *(each for each in tuned if not each.places & taken)], key=lambda r: (r.number, r.steps[0].place)
        )

    def candidate(
        self, target: TritonTarget, machine: Machine, capture: Capture, opened: Sequence[Region] = ()
    ) -> Candidate:
        module, regions = PurePosixPath(target.subject.path).stem, self.regions(capture, opened)
        text = export_text(target.label, module, machine, capture, self.cuda_graphs, regions, self.configs)
        changes = tuple(self._changes(capture))
        edit = Edit(target.blobs.add_files({target.subject.path: text.encode()}))
        # The tuner finds the change to blame by itself, so the selection need hold none against another candidate.
        return Candidate(edit, changes, None, len(changes), {"choice": encode(self)}, inherited=len(changes))

    def _changes(self, capture: Capture) -> Iterator[str]:
        yield from (name for name, options in LAYOUTS.items() if options == self.options)
        yield from [CUDA_GRAPHS] * self.cuda_graphs
        before = {kernel.name: kernel.config for graph in capture.graphs for kernel in graph.kernels.values()}
        for name, config in self.configs.items():
            moves = ["Mish with one exponential"] * (name in self.simplified)
            moves += (f"{key} {before[name][key]} → {new}" for key, new in config.items() if new != before[name][key])
            yield f"{name} ({', '.join(moves)})"
