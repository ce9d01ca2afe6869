"""Tries variations on the baseline, to find those that count: where it runs, stays in bounds and writes its output."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from kernelopt.worker.judge import cases
from kernelopt.worker.judge.cases import NOT_RESIZABLE, OUTSIDE, TOO_LARGE, Case
from kernelopt.worker.judge.inputs import Inputs, Recipe
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session

UNSOUND = "the baseline is not sound there"
REFUSED = "the baseline does not take it"
POISONED = "its results hold memory that it never wrote"
Attempt = tuple[str, Recipe]  # with its label


@dataclass(frozen=True)
class Variation:
    """Each ladder leads down to ever smaller attempts. The next is for a baseline that is not sound on this one."""

    name: str
    ladders: list[list[Attempt]]
    size: int | None = None  # the one that it changes
    step_limit: int = cases.INTERPRETER_STEPS
    # What the baseline's results must be for the variation to count, beside the usual. It returns what is wrong.
    vet: Callable[[Case], str | None] = lambda _: None


@dataclass
class Findings:
    cases: list[Case] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # each with its reason
    faults: list[str] = field(default_factory=list)  # of the baseline

    def extend(self, others: Iterable["Findings"]) -> "Findings":
        for other in others:
            self.cases += other.cases
            self.left_out += other.left_out
            self.faults += other.faults
        return self


class Survey:
    def __init__(self, session: Session, small: Case) -> None:
        self._session = session
        self._finite = cases.is_finite(small.expected)
        self._made: dict[int, tuple[Recipe, Inputs]] = {}

    def first_inputs(self, variations: Sequence[Variation]) -> list[Inputs]:
        """Those that each will most likely use, so that their binaries can be compiled side by side."""
        found = []
        for variation in variations:
            for _, recipe in (ladder[0] for ladder in variation.ladders[:1] if ladder):
                try:
                    self._made[id(recipe)] = recipe, self.make(variation, recipe)
                    found.append(self._made[id(recipe)][1])
                except Fault:
                    continue
        return found

    def make(self, variation: Variation, recipe: Recipe) -> Inputs:
        if id(recipe) in self._made:
            return self._made.pop(id(recipe))[1]
        inputs = cases.make_inputs(self._session, recipe)
        new = recipe.sizes.get(variation.size or 0)
        if new and not any(new in shape for shape in inputs.shapes):
            raise Fault("the workload does not make its tensors in a way that can be resized", NOT_RESIZABLE)
        return inputs

    def run(self, variation: Variation) -> Findings:
        found, reasons = Findings(), []
        for ladder in variation.ladders:
            reason = self._climb_down(variation, ladder, found)
            if reason is None:
                break
            reasons.append(reason)
            if reason in (TOO_LARGE, NOT_RESIZABLE):
                break
        if reasons and not found.cases:
            found.left_out.append(f"{variation.name} ({reasons[0]})")
        elif reasons:
            found.left_out.append(f"{variation.name} but for {found.cases[0].variation} ({reasons[0]})")
        del found.faults[1:]
        return found

    def _climb_down(self, variation: Variation, ladder: list[Attempt], found: Findings) -> str | None:
        """Adds the first affordable attempt to what is found, or says why it does not count."""
        reason = TOO_LARGE
        for label, recipe in ladder:
            try:
                inputs = self.make(variation, recipe)
            except Fault as error:
                reason = OUTSIDE if error.kind == OUTSIDE else NOT_RESIZABLE
                if variation.size is None and error.kind == OUTSIDE and recipe.change:
                    return reason
                continue
            try:
                case = cases.observe_baseline(self._session, inputs, variation.step_limit, label)
            except Fault as error:
                if error.kind == TOO_LARGE:
                    reason = TOO_LARGE
                    continue
                if error.kind == "out of bounds" and variation.size:
                    found.faults.append(f"on ({inputs}): {error}")
                return UNSOUND if error.kind == "out of bounds" else REFUSED
            if variation.size and self._finite and not cases.is_finite(case.expected):
                found.faults += [f"on ({inputs}): {POISONED}"] * cases.reads_poison(self._session, case)
                return UNSOUND
            if objection := variation.vet(case):
                return objection
            found.cases.append(case)
            return None
        return reason
