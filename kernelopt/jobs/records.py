"""What workers are given and what they find."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from kernelopt.jobs.helion import HelionCall
from kernelopt.jobs.model import Capture
from kernelopt.jobs.pins import Pins, Scalar, joined

# A path in the snapshot, with forward slashes, to the hash of its content.
Files = dict[str, str]
Status = Literal["passed", "failed", "skipped"]
# A candidate is given its inputs, and is not its own reference.
WORKLOAD_NAMES = ("get_inputs", "get_workloads", "get_init_inputs", "reference", "domain")
# The torch functions that go to cuBLAS or cuDNN.
VENDOR_CALLS = frozenset(
    ["matmul", "rmatmul", "mm", "bmm", "mv", "addmm", "addmv", "baddbmm", "linear", "einsum", "scaled_mm", "int_mm"]
    + [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
    + ["convolution", "scaled_dot_product_attention", "lstm", "gru"]
)


@dataclass(frozen=True)
class Terms:
    """What the user concedes to a candidate."""

    assume: tuple[str, ...] = ()  # Python conditions on the entry's arguments, which narrow the domain
    lower_precision: bool = False
    replace_library_calls: bool = False
    side_effects: bool = False  # only for the user's own edit, on save


@dataclass(frozen=True)
class Subject:
    """A target as a worker sees it."""

    files: Files
    roots: tuple[str, ...]  # the folders that go on sys.path
    path: str  # the file with the kernels
    workload: str  # the file with get_inputs() and perhaps reference()
    entry_path: str
    entry: str
    arch: int  # what to compile for when there is no GPU
    timeout_s: float  # for one call or one compilation
    promoted: Files = field(default_factory=dict)  # the baseline with its float types made float64
    counting: Files = field(default_factory=dict)  # the baseline with a counter of tl.dot's operations
    seed: int = 0  # every input's seed follows from it, so it repeats a verdict
    terms: Terms = Terms()
    memory_gb: float | None = None  # of host memory, for one runner; None for three quarters of the machine's
    between: tuple[str, ...] = ()  # the files through which an entry imports the kernels' file
    recording: Files = field(default_factory=dict)  # the calls, if they do not come from get_inputs()
    weights: tuple[float, ...] = ()  # how often each call is made, with a mean of 1; none if they count alike
    model: bool = False  # the entry is a model, its baseline is torch.compile, and `path` is its export

    def weight(self, call: int) -> float:
        return self.weights[call] if self.weights else 1.0


@dataclass(frozen=True)
class Edit:
    """Changed files laid over the snapshot. With no files it is the baseline."""

    files: Files = field(default_factory=dict)
    pins: Pins = field(default_factory=dict)


@dataclass(frozen=True)
class Machine:
    python: str
    cpus: int
    torch: str | None = None
    triton: str | None = None
    numpy: str | None = None
    cuda: str | None = None  # what torch was built for
    gpu: str | None = None
    arch: int | None = None
    ncu: str | None = None
    c_compiler: str | None = None
    nvidia_driver: bool = False
    import_errors: dict[str, str] = field(default_factory=dict)
    multiprocessors: int | None = None
    l2_bytes: int | None = None
    helion: str | None = None
    card: str | None = None  # its UUID


@dataclass(frozen=True)
class Binary:
    """What the compiler made of one launch."""

    digest: str
    registers: int
    spill_bytes: int
    shared_bytes: int
    shared_limit: int
    load_bits: int  # the width of the loads that bring in most from global memory
    num_warps: int
    num_stages: int
    dots: tuple[str, ...] = ()  # the precision of each kind of tl.dot: "bf16", "tf32", "f32"...
    rounding_dots: tuple[str, ...] = ()  # those whose operands were not already as narrow in memory
    half_accumulators: tuple[str, ...] = ()  # "f16" or "bf16", if a sum is kept in it
    indirect: bool = False  # whether loaded integers decide addresses or the lengths of loops
    wide_offsets: bool = False  # whether it adds a 64-bit offset to a pointer
    atomics: bool = False


@dataclass(frozen=True)
class Launch:
    kernel: str
    path: str | None  # where the kernel is defined; None outside the snapshot
    caller: str | None
    line: int
    grid: tuple[int, ...]
    arguments: dict[str, Scalar]  # the scalars among them, by name, with options such as num_warps
    largest: str | None  # the parameter with the largest tensor
    itemsize: int  # of that tensor
    config: dict[str, Scalar] | None = None  # what an autotuner chose
    binary: Binary | None = None
    time_ms: float | None = None
    itemsizes: dict[str, int] = field(default_factory=dict)  # of every tensor, by parameter
    helion: HelionCall | None = None


def pins_of(launches: Iterable[Launch]) -> Pins:
    return {launch.kernel: launch.config for launch in launches if launch.config}


@dataclass(frozen=True)
class Inspection:
    """What a call does, found without running its kernels."""

    launches: tuple[Launch, ...] = ()
    torch_calls: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    disorder: str | None = None  # how its work on other streams escapes the caller's
    path: str | None = None  # of the error
    line: int | None = None
    untouched: tuple[str, ...] = ()  # autotuned kernels with the baseline's code and launches; not all configs are here
    partial: bool = False  # its launches are only those that stand in for Inductor's, and may be none


@dataclass(frozen=True)
class Advice:
    """One of Nsight Compute's rules that fired."""

    rule: str
    gain_percent: float  # its own estimate of the time that could be saved
    text: str


@dataclass(frozen=True)
class Counters:
    """Of one launch. Percentages are of the card's peak, and None where this card or this ncu has no such counter."""

    kernel: str
    compute_percent: float | None = None  # the busiest unit of the multiprocessors
    memory_percent: float | None = None  # the busiest of DRAM, L2 and L1
    dram_percent: float | None = None
    tensor_percent: float | None = None
    special_percent: float | None = None  # the unit for exp, log, rsqrt and conversions
    read_bytes: float | None = None  # from DRAM
    written_bytes: float | None = None
    l2_hit_percent: float | None = None
    occupancy_percent: float | None = None
    possible_occupancy_percent: float | None = None  # with its registers and shared memory
    waves: float | None = None
    stalls: dict[str, float] = field(default_factory=dict)  # the commonest, in percent of a warp's cycles
    advice: tuple[Advice, ...] = ()


@dataclass(frozen=True)
class Reading:
    call: int  # the workload's slowest
    counters: tuple[Counters, ...]  # of each kernel's first launch


@dataclass(frozen=True)
class Readings:
    each: tuple[Reading, ...] = ()  # by edit
    obstacle: str | None = None  # why there are none


@dataclass(frozen=True)
class CallProfile:
    """One call of the workload. The timed fields are None without a GPU."""

    inputs: str
    launches: tuple[Launch, ...]
    time_ms: float | None = None
    launcher_ms: float | None = None
    bytes_moved: int | None = None
    flops: int | None = None
    floor_ms: float | None = None
    bound: Literal["memory", "compute"] | None = None
    counters: tuple[Counters, ...] = ()
    weight: float = 1.0  # of its time, in the workload's

    @property
    def ceiling(self) -> str:
        return "cuBLAS's matmul rate" if self.bound == "compute" else "copy bandwidth"


@dataclass(frozen=True)
class Profile:
    machine: Machine
    calls: tuple[CallProfile, ...]
    copy_gb_per_s: float | None = None
    matmul_tflops: float | None = None
    no_counters: str | None = None  # why, where they were asked for on a GPU
    capture: Capture | None = None  # of a model
    kernels_gain: float | None = None  # as a Trial has it

    def with_counters(self, reading: Reading) -> "Profile":
        calls = list(self.calls)
        calls[reading.call] = replace(calls[reading.call], counters=reading.counters)
        return replace(self, calls=tuple(calls))

    @property
    def pins(self) -> Pins:
        return joined(pins_of(call.launches) for call in self.calls)

    @property
    def launches(self) -> list[Launch]:
        return [launch for call in self.calls for launch in call.launches]

    @property
    def time_ms(self) -> float | None:
        return sum(call.weight * (call.time_ms or 0.0) for call in self.calls) or None

    @property
    def floor_ms(self) -> float | None:
        floors = [call.weight * call.floor_ms for call in self.calls if call.floor_ms]
        return sum(floors) if len(floors) == len(self.calls) else None

    @property
    def ceiling(self) -> str:
        return max(self.calls, key=lambda call: call.weight * (call.time_ms or 0.0)).ceiling

    def share(self, time_ms: float | None) -> float | None:
        """The share of the ceiling that this time reaches."""
        return self.floor_ms / time_ms if self.floor_ms and time_ms else None


@dataclass(frozen=True)
class Trial:
    """What the search learned of one candidate. Its time only ranks, and is never reported as a result."""

    index: int
    status: Literal["timed", "compiled", "duplicate", "dropped", "failed"]
    detail: str = ""
    time_ms: float | None = None
    spill_bytes: int = 0
    load_bits: dict[str, int] = field(default_factory=dict)  # by kernel
    call_ms: tuple[float, ...] = ()  # of each call; time_ms is their weighted sum
    kernels_gain: float | None = None  # of a model: how many times faster its regions make it than its plan alone


@dataclass(frozen=True)
class Counterexample:
    """An input on which a candidate fails. It has an element where a value is wrong, and a line where code is."""

    inputs: str
    variation: str | None = None
    element: str | None = None
    expected: str | None = None
    actual: str | None = None
    exact: str | None = None  # the wider run's value
    path: str | None = None  # in the snapshot
    line: int | None = None
    reason: str | None = None  # what is wrong on these inputs


@dataclass(frozen=True)
class Unverified:
    """A changed statement that no input reached, or a changed loop that none took round twice."""

    path: str  # in the snapshot
    line: int  # of the candidate
    reason: str


@dataclass(frozen=True)
class Coverage:
    covered: tuple[str, ...] = ()
    not_covered: tuple[str, ...] = ()  # each with its reason
    unverified: tuple[Unverified, ...] = ()
    baseline_faults: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    status: Status
    detail: str
    counterexample: Counterexample | None = None
    coverage: Coverage | None = None


@dataclass(frozen=True)
class Laps:
    """One side of a race on one call. Each list has an entry per round."""

    kernel_ms: tuple[float, ...]
    launcher_ms: tuple[float, ...]
    wall_ms: tuple[float, ...]  # per call, by the judge's own clock, with the cache flush and other overheads
    weight: float = 1.0


@dataclass(frozen=True)
class Race:
    baseline: tuple[Laps, ...]  # by call
    candidate: tuple[Laps, ...]
    outputs: Finding
