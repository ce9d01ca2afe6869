"""Compares all that a caller can see after the baseline's call and after the candidate's."""

import functools
from typing import Any

import torch

from kernelopt.worker.judge import tolerance
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.wide import Exact, exact_results
from kernelopt.worker.tensors import dtype_name, leaves, same_memory, storage_id

ROUGHLY = 0.05


class Mismatch(Exception):
    """The candidate does not do what the baseline does."""


def _describe(leaf: Any) -> str:
    return f"{dtype_name(leaf.dtype)}{list(leaf.shape)}" if isinstance(leaf, torch.Tensor) else repr(leaf)


def _aliases(named: dict[str, Any]) -> dict[str, str]:
    """Each tensor's name, to the last name that shares its memory."""
    tensors = {name: leaf for name, leaf in named.items() if isinstance(leaf, torch.Tensor) and leaf.numel()}
    owners = {storage_id(tensor): name for name, tensor in tensors.items()}
    return {name: owners[storage_id(tensor)] for name, tensor in tensors.items()}


def paired(expected: dict[str, Any], actual: dict[str, Any]) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """The tensors side by side, once the structure, the types, the shapes and the aliasing are seen to match."""
    want, got = dict(leaves(expected)), dict(leaves(actual))
    if want.keys() != got.keys():
        raise Mismatch(f"it gives {', '.join(got)} where the baseline gives {', '.join(want)}")
    for name, leaf in want.items():
        if isinstance(leaf, float) and isinstance(got[name], float):  # as from .item(), so of float32 at best
            want[name], got[name] = torch.tensor(leaf), torch.tensor(got[name])
        elif _describe(leaf) != _describe(got[name]):
            raise Mismatch(f"{name} is {_describe(got[name])} where the baseline's is {_describe(leaf)}")
    theirs, ours = _aliases(want), _aliases({name: got[name] for name in want})
    for name, owner in theirs.items():
        if ours[name] != owner:
            if owner == name:
                raise Mismatch(f"{name} shares memory with {ours[name]}, which the baseline's does not")
            raise Mismatch(f"{name} does not share memory with {owner}, as the baseline's does")
    return {name: (leaf.detach(), got[name].detach()) for name, leaf in want.items() if isinstance(leaf, torch.Tensor)}


def roughly_equal(expected: dict[str, Any], actual: dict[str, Any]) -> bool:
    """A quick look for the search, which catches skipped work. It is no gate."""

    def close(b: torch.Tensor, c: torch.Tensor) -> bool:
        if not b.is_floating_point():
            return bool((b != c).sum() <= ROUGHLY * b.numel())
        if (
            b.element_size() > 1
            and (c - b).norm(dtype=None if b.element_size() > 4 else torch.float32) <= ROUGHLY * b.norm()
        ):
            return True
        return tolerance.relative_distance(b, c) <= ROUGHLY

    try:
        return all(same_memory(b, c) or close(b, c) for b, c in paired(expected, actual).values())
    except Mismatch:
        return False


def within_rounding(expected: dict[str, Any], actual: dict[str, Any]) -> bool:
    return all(tolerance.first_beyond_rounding(b, c) is None for b, c in paired(expected, actual).values())


class Comparison:
    """Compares one candidate over several inputs."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # The baseline's worst error on the workload: one small input may show less of it than the candidate has.
        self._own_errors: dict[str, float] = session.once("own errors", dict)
        self.arbiters: set[str] = set()

    def require_same(
        self, inputs: Inputs, expected: dict[str, Any], actual: dict[str, Any], workload: bool = True
    ) -> None:
        """Raises Mismatch, or NoWideRun where only a wider run could tell and there is none."""
        try:
            with self._session.leased():
                self._compare(inputs, paired(expected, actual), workload)
        finally:
            if self.arbiters and self._session.gpu:
                torch.cuda.empty_cache()  # the float64 run's memory, which the runners may need

    def _compare(self, inputs: Inputs, pairs: dict[str, tuple[torch.Tensor, torch.Tensor]], workload: bool) -> None:
        for name, before in leaves({"inputs": inputs.arguments}):
            if isinstance(before, torch.Tensor) and same_memory(before, pairs[name][0]):
                _, after = pairs.pop(name)
                if not same_memory(before, after):
                    raise Mismatch(f"it writes to {name}, which the baseline leaves unchanged")
        if inputs.recipe.values:
            pairs = {name: (b, _where_finite(b, c)) for name, (b, c) in pairs.items()}
        doubtful = {}
        for name, (b, c) in pairs.items():
            if (index := tolerance.first_beyond_rounding(b, c)) is not None:
                doubtful[name] = index
        if not doubtful:
            return
        for name in doubtful:
            _require_finite(name, *pairs[name])
        exact = exact_results(self._session, inputs, {name: pairs[name][0] for name in doubtful})
        self.arbiters.add(exact.source)
        for name in doubtful:
            b, c = pairs[name]
            if (index := self._first_wrong(name, b, c, exact, workload)) is not None:
                raise Mismatch(
                    f"{_element(name, index, b, c)} and {exact.source} has {_value(exact.values[name], index)}"
                )

    def _first_wrong(self, name: str, b: torch.Tensor, c: torch.Tensor, exact: Exact, workload: bool) -> int | None:
        r, probes = exact.values[name], [probe[name] for probe in exact.probes]
        if not b.is_floating_point():
            explained = functools.reduce(torch.logical_or, (c == other for other in (b, r, *probes)))
            return tolerance.first_beyond_rounding(torch.ones_like(explained), explained)
        movement = functools.reduce(torch.maximum, ((probe - r).abs_() for probe in probes))
        own_error = max(tolerance.baseline_error(b, c, r, movement), self._own_errors.get(name, 0.0))
        if workload:
            self._own_errors[name] = own_error
        return tolerance.first_beyond_float64(b, c, r, movement, own_error)


def _where_finite(b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    """On values that the workload does not have, what the baseline turns into NaN or infinity is not compared."""
    return torch.where(b.isfinite(), c, b) if b.is_floating_point() and b.element_size() > 1 else c


def _require_finite(name: str, b: torch.Tensor, c: torch.Tensor) -> None:
    """NaN where the baseline has a number is wrong whatever a wider run says: most often, nothing was written there."""
    if b.is_floating_point():
        fine = ~c.float().isnan() | b.float().isnan()
        if (index := tolerance.first_beyond_rounding(torch.ones_like(fine), fine)) is not None:
            raise Mismatch(_element(name, index, b, c))


def _value(tensor: torch.Tensor, index: int) -> str:
    value = tensor.reshape(-1)[index].item()
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def _element(name: str, index: int, b: torch.Tensor, c: torch.Tensor) -> str:
    place, rest = [], index
    for size in reversed(b.shape):
        rest, coordinate = divmod(rest, size)
        place.append(coordinate)
    return f"{name}{place[::-1] or ''} is {_value(c, index)} where the baseline has {_value(b, index)}"
