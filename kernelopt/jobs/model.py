"""What Inductor makes of a model: its generated kernels, its library calls, and the buffers between them."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

Options = dict[str, Any]  # Inductor's, or the runtime's `channels_last_3d` and PADDED
PADDED = "padded"  # the matmuls that Inductor is to pad. Without it, one timing of each decides
Config = dict[str, int]  # block sizes, num_warps and num_stages
# "fill" writes to memory whose contents no longer matter; "write" may leave some of them, or add to them.
Access = Literal["read", "fill", "write", "update"]
MOST_PROGRAMS = 65535  # along a grid's second and third axes
OVERFLOWING = "Grid2DWithYZOverflow"
GRIDS = {"Grid1D": "x", "Grid2D": "xy", "Grid3D": "xyz", OVERFLOWING: "xy"}
# Reading alone is a little faster than copying. A kernel that beats its floor by more reads only part of its buffers.
PLAUSIBLE_SHARE = 1.15
LAUNCH_MS = 0.004  # between two events, for a kernel that does next to nothing


def unpinned(options: Options) -> Options:
    return {name: value for name, value in options.items() if name != PADDED}


@dataclass(frozen=True)
class Argument:
    text: str  # as the generated code has it
    buffer: str | None = None  # the allocation that it is a view of; None for a number
    address: str | None = None  # the same for arguments that are the same pointer
    access: Access = "read"
    parameter: str = ""  # the kernel's
    shape: str = ""  # as in "float32[8, 128], strides (128, 1)"
    nbytes: int = 0


@dataclass(frozen=True)
class Step:
    """One statement of the generated code that does work."""

    place: int  # among the statements
    kind: Literal["kernel", "library", "other"]
    name: str
    arguments: tuple[Argument, ...] = ()
    nodes: tuple[str, ...] = ()  # of Dynamo's graph
    lines: tuple[int, ...] = ()  # of the model's file
    count: int = 0  # of times it runs in one call of the model
    time_ms: float = 0.0  # of all those
    floor_ms: float | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    rank: int = 0  # the dimensions that a convolution slides along

    @property
    def spare_ms(self) -> float:
        """The most that tuning could save. With no floor to go by, a guess."""
        if self.kind != "kernel":
            return 0.0
        working_ms = max(self.time_ms - self.count * LAUNCH_MS, 0.0)
        return working_ms / 2 if self.floor_ms is None else max(working_ms - self.floor_ms, 0.0)

    @property
    def library(self) -> str:
        return "attention kernels" if "attention" in self.name else "cuDNN" if "conv" in self.name else "cuBLAS"


@dataclass(frozen=True)
class Kernel:
    """A generated kernel that can stand alone."""

    name: str
    source: str  # with its helpers
    grid_type: str
    sizes: dict[str, int]  # by axis: "x", "y", "z", "r0_"
    config: Config = field(default_factory=dict)  # Inductor's choice
    asserts: bool = False  # whether it checks indices that it has loaded

    def grid(self, config: Config) -> tuple[int, ...]:
        counts = [-(-self.sizes[axis] // config.get(f"{axis.upper()}BLOCK", 1)) for axis in GRIDS[self.grid_type]]
        if self.grid_type != OVERFLOWING:
            return tuple(counts)
        layers = math.ceil(counts[1] / MOST_PROGRAMS)
        return counts[0], -(-counts[1] // layers), layers


@dataclass(frozen=True)
class Graph:
    key: str  # a hash of its generated code
    steps: tuple[Step, ...]
    kernels: dict[str, Kernel]  # by the name in its steps
    kept: tuple[str, ...]  # the buffers that outlive it: its inputs and results


@dataclass(frozen=True)
class Capture:
    """A model, compiled with some options. Each graph break adds a graph."""

    options: Options
    graphs: tuple[Graph, ...]
    signature: tuple[str, ...]  # of its inputs
    time_ms: float  # of one call that finds the GPU idle
    host_ms: float
    busy_ms: float  # on the GPU, were the host never behind
    replayed_ms: float | None = None  # with CUDA graphs, where they can be used and might help
    padded: tuple[str, ...] = ()  # matmuls, as Inductor names them

    @property
    def pinned(self) -> Options:
        """The options that give this code in any process."""
        return self.options | {PADDED: list(self.padded)}

    @property
    def steps(self) -> list[Step]:
        return [step for graph in self.graphs for step in graph.steps]

    @property
    def keys(self) -> list[str]:
        return [graph.key for graph in self.graphs]

    @property
    def outside_ms(self) -> float:
        """Of GPU work that Dynamo left to eager PyTorch."""
        return max(self.busy_ms - sum(step.time_ms for step in self.steps), 0.0)

    def time_with(self, cuda_graphs: bool, saved_ms: float = 0.0) -> float:
        """An estimate. Faster kernels do not help while the GPU waits for the host."""
        if cuda_graphs and self.replayed_ms:
            return max(self.replayed_ms - saved_ms, self.replayed_ms / 20)
        return max(self.time_ms - saved_ms, min(self.host_ms, self.time_ms))


@dataclass(frozen=True)
class Descent:
    """The best config that was found for one kernel. Times are of one launch, with a cold L2."""

    config: Config
    before_ms: float
    after_ms: float
    tried: int
