"""Decides whether the candidate's results on some inputs are the baseline's."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kernelopt.worker.judge import tolerance
from kernelopt.worker.judge.cases import small_case
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.pairs import Element, Mismatch, paired
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.values import PADDING
from kernelopt.worker.judge.wide import Exact, NoWideRun, agrees, exact_results
from kernelopt.worker.tensors import leaves, raw_bytes, same_bytes, same_memory, storage_id, tensors_in, view_of

Pairs = dict[str, tuple[Tensor, Tensor]]


class Comparison:
    """Compares one candidate over several inputs."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # The baseline's worst error on the workload: one small input may show less of it than the candidate has.
        self._own_errors: dict[tuple[int, str], float] = {}
        self._arbiters: set[str] = set()

    @property
    def how(self) -> str:
        arbiters = f"; beyond rounding, {' and '.join(sorted(self._arbiters))} decided" if self._arbiters else ""
        conceded = "; with the tolerance of bfloat16, as allowed" * self.session.subject.terms.lower_precision
        return arbiters + conceded + ("" if self.session.gpu else "; in Triton's interpreter")

    def require_same(self, inputs: Inputs, expected: dict[str, Any], actual: dict[str, Any], workload: bool) -> None:
        """Raises Mismatch; NoWideRun where only a wider run could tell; or, on a variation, BaselineAstray."""
        with self.session.leased():
            pairs = paired(expected, actual)
            _require_same_inputs(inputs, pairs)
            if workload:
                _require_contiguous(pairs)
            self._compare(inputs, pairs, workload)

    def _compare(self, inputs: Inputs, pairs: Pairs, workload: bool) -> None:
        # On values that the workload does not have, what the baseline turns into NaN or infinity is not compared.
        change, noise = inputs.recipe.change, self._noise(inputs, pairs)
        only_finite = change is not None
        for name, (b, c) in pairs.items() if change and change.label == PADDING else ():
            require_none(_first_lost_infinity(b, c), name, b, c)
        doubtful = {
            name: (b, c)
            for name, (b, c) in pairs.items()
            if tolerance.first_beyond_rounding(b, c, noise, only_finite) is not None
        }
        if not doubtful:
            return
        for name, (b, c) in doubtful.items():
            require_none(tolerance.first_nan(b, c, only_finite), name, b, c)
        call = inputs.recipe.call
        trusted: Callable[[str], bool] = (lambda _: False) if workload else functools.partial(self._trusts, call)
        exact = exact_results(self.session, inputs, {name: b for name, (b, _) in doubtful.items()}, noise, trusted)
        self._arbiters.add(exact.source)
        for name, (b, c) in doubtful.items():
            floor = tolerance.SMALLEST_UNIT if workload else self._floor(call, name)
            trio = tolerance.Trio(b, c, exact.values[name], noise, floor, only_finite)
            require_none(self._first_wrong(call, name, trio, exact, workload), name, b, c, exact)

    def _first_wrong(self, call: int, name: str, trio: tolerance.Trio, exact: Exact, workload: bool) -> int | None:
        b, c, r = trio.baseline, trio.candidate, trio.exact
        if not b.is_floating_point():
            unexplained = (c != b) & (c != r)
            for probe in self._probed(exact, name) if unexplained.any() else ():
                unexplained &= c != probe
            return tolerance.first(unexplained)
        if trio.plainly_fine():
            return None
        (movement,) = self._probed(exact, name)
        own_error = max(trio.baseline_error(movement), self._own_errors.get((call, name), 0.0))
        if workload:
            self._own_errors[call, name] = own_error
        wrong = trio.first_wrong(movement, own_error)
        if wrong is not None and (usual := self._usual_error(call, name, trio.noise)) > own_error:
            return trio.first_wrong(movement, usual)
        return wrong

    def _probed(self, exact: Exact, name: str) -> list[Tensor]:
        try:
            return exact.probed[name]
        except Exception as error:
            raise NoWideRun(f"{exact.source}, on nudged inputs: {self.session.host.files.explain(error)}") from error

    def _usual_error(self, call: int, name: str, noise: float) -> float:
        """The baseline's own error on the small version of the workload."""

        def find() -> float:
            small = small_case(self.session, call)
            b = dict(leaves(small.expected)).get(name)
            if not isinstance(b, Tensor):
                return 0.0
            try:
                exact = exact_results(self.session, small.inputs, {name: b.detach()}, noise, lambda _: False)
                return tolerance.Trio(b, b, exact.values[name], noise).baseline_error(self._probed(exact, name)[0])
            except NoWideRun:
                return 0.0

        return self.session.once(f"usual error {call} {name}", find)

    def _trusts(self, call: int, source: str) -> bool:
        small = small_case(self.session, call)
        find = functools.partial(agrees, self.session, source, small.inputs, small.expected)
        return bool(self.session.once(f"trust {call} {source}", find))

    def _floor(self, call: int, name: str) -> float:
        usual = dict(leaves(small_case(self.session, call).expected)).get(name)
        is_float = isinstance(usual, Tensor) and usual.is_floating_point()
        scale = tolerance.typical_scale(usual) if isinstance(usual, Tensor) and is_float else 0.0
        return max(tolerance.VARIATION_FLOOR * scale, tolerance.SMALLEST_UNIT)

    def _noise(self, inputs: Inputs, pairs: Pairs) -> float:
        if self.session.subject.terms.lower_precision:
            return tolerance.CONCEDED_NOISE
        tensors = [*tensors_in(inputs.arguments), *(b for b, _ in pairs.values())]
        floats = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
        return tolerance.FLOAT64_NOISE if floats == {torch.float64} else tolerance.NOISE


def _require_same_inputs(inputs: Inputs, pairs: Pairs) -> None:
    """Takes the inputs that the baseline leaves alone out of `pairs`."""
    written: dict[int, list[str]] = {}
    for name, before in leaves({"inputs": inputs.arguments}):
        if not isinstance(before, Tensor):
            continue
        if not same_memory(before, pairs[name][0]):
            written.setdefault(storage_id(before), []).append(name)
        elif not same_memory(before, after := pairs.pop(name)[1]):
            index = tolerance.first(~tolerance.identical(before.double(), after.double()))
            why = f"it writes to {name}, which the baseline leaves unchanged"
            raise Mismatch(why, None if index is None else _element(name, index, before, after, None))
    for names in written.values():
        views = [pairs[name] for name in names]
        has_gaps = raw_bytes(views[0][0]).numel() > sum(b.nbytes for b, _ in views)
        if has_gaps and not same_bytes(*(_gaps(list(side)) for side in zip(*views, strict=True))):
            raise Mismatch(f"it writes between or beside the elements of {names[0]}, which is a view")


def _gaps(views: list[Tensor]) -> Tensor:
    """The bytes of their storage, with their own elements blanked."""
    raw = raw_bytes(views[0]).clone()
    for view in views:
        view_of(raw, view.dtype, int(view.storage_offset()), view.shape, view.stride()).zero_()
    return raw


def _require_contiguous(pairs: Pairs) -> None:
    """Callers count on it, and a transposing copy would be quick to leave undone."""
    for name, (b, c) in pairs.items():
        if name.startswith("output") and b.is_contiguous() and not c.is_contiguous():
            raise Mismatch(f"{name} has the strides {c.stride()}, where the baseline's is contiguous")


def _first_lost_infinity(baseline: Tensor, candidate: Tensor) -> int | None:
    """Whether padding ends as infinity or as NaN depends on the order of a sum, but it does not end as a number."""
    if not baseline.is_floating_point():
        return None
    return tolerance.first(baseline.double().isinf() & candidate.double().isfinite())


def require_none(wrong: int | None, name: str, b: Tensor, c: Tensor, exact: Exact | None = None) -> None:
    if wrong is not None:
        found = _element(name, wrong, b, c, exact.values[name] if exact else None)
        third = f" and {exact.source} has {found.exact}" if exact else ""
        raise Mismatch(f"{found.element} is {found.actual} where the baseline has {found.expected}{third}", found)


def _element(name: str, index: int, b: Tensor, c: Tensor, r: Tensor | None) -> Element:
    place: list[int] = []
    for size in reversed(b.shape):
        index, coordinate = divmod(index, size)
        place.insert(0, coordinate)

    def value(tensor: Tensor) -> str:
        found = tensor[tuple(place)].item()
        digits = 17 if b.dtype == torch.float64 else 9
        return f"{found:.{digits}g}" if isinstance(found, float) else str(found)

    return Element(f"{name}{place or ''}", value(b), value(c), None if r is None else value(r))
