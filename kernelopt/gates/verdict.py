"""What the gates say of a candidate."""

from dataclasses import dataclass

from kernelopt.jobs.records import Counterexample, Coverage, Status

NAMES = ("static", "correctness", "model", "performance")


@dataclass(frozen=True)
class Gate:
    name: str
    status: Status
    detail: str
    counterexample: Counterexample | None = None
    coverage: Coverage | None = None


@dataclass(frozen=True)
class Speed:
    """From gate 4. Times are medians, summed over the workload's calls by their weights."""

    speedup: float
    low: float
    high: float
    baseline_ms: float
    candidate_ms: float
    baseline_launcher_ms: float
    candidate_launcher_ms: float
    provisos: tuple[str, ...] = ()

    @property
    def caveat(self) -> str:
        bound = "that is GPU time, and the launcher takes longer, so eager calls in a row gain less or nothing"
        remarks = [*self.provisos, *[bound] * (self.candidate_launcher_ms > self.candidate_ms)]
        return "".join(f"; {each}" for each in remarks)


@dataclass(frozen=True)
class Verdict:
    gates: tuple[Gate, ...]
    speed: Speed | None = None
    wrong_when_timed: bool = False  # as is a candidate that stops working after some calls

    @property
    def correct(self) -> bool:
        return all(gate.status == "passed" for gate in self.gates[:3]) and not self.wrong_when_timed

    @property
    def faster(self) -> bool:
        return all(gate.status == "passed" for gate in self.gates)

    @property
    def obstacle(self) -> Gate | None:
        return next((gate for gate in self.gates if gate.status != "passed"), None)


def all_skipped(reason: str) -> Verdict:
    return Verdict(tuple(Gate(name, "skipped", reason) for name in NAMES))
