"""The ways in which the tuner may change a generated kernel's text."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from kernelopt.exports.identities import simplified
from kernelopt.exports.prefetching import STAGES, pipelined
from kernelopt.jobs.model import Capture, Kernel

# By the name that the user sees, in the order in which they are tried. Each leaves alone what it does not apply to.
VARIANTS = {"Mish with one exponential": simplified, f"loop pipelined over {STAGES} stages": pipelined}


def varied(source: str, variants: Iterable[str]) -> str:
    for name in variants:
        source = VARIANTS[name](source)
    return source


def with_variants(capture: Capture, by_kernel: Mapping[str, Iterable[str]]) -> Capture:
    def changed(kernel: Kernel) -> Kernel:
        return replace(kernel, source=varied(kernel.source, by_kernel.get(kernel.name, ())))

    graphs = (
        replace(graph, kernels={name: changed(each) for name, each in graph.kernels.items()})
        for graph in capture.graphs
    )
    return replace(capture, graphs=tuple(graphs))
