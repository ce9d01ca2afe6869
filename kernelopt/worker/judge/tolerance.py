"""When two tensors count as the same result. docs/gates.md gives the rule and its reasons.

`b` is the baseline's tensor, `c` the candidate's, and `r` the float64 run's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

NOISE = 2.0**-17  # relative to a row's scale: what reordering float32 arithmetic may cost
FLOAT64_NOISE = 2.0**-46  # as many steps of float64
CONCEDED_NOISE = 2.0**-7  # a step of bfloat16, for a user who allows lower precision
SMALLEST_UNIT = 2.0**-126
VARIATION_FLOOR = 2.0**-20  # of the workload's typical scale
BASELINE_ERRORS = 10.0
CHUNK = 1 << 24


def rows(*tensors: Tensor) -> Iterator[tuple[int, list[Tensor]]]:
    """Tensors of one shape in float64, a few rows or a part of one at a time, each with its first flat index."""
    width = max(tensors[0].shape[-1], 1) if tensors[0].dim() else 1
    flat = [tensor.detach().reshape(-1, width) for tensor in tensors]
    step = max(CHUNK // width, 1)
    for row in range(0, len(flat[0]), step):
        for column in range(0, width, CHUNK):
            yield row * width + column, [each[row : row + step, column : column + CHUNK].double() for each in flat]


def ulp(values: Tensor, dtype: torch.dtype) -> Tensor:
    """One step of `dtype` at each value."""
    info = torch.finfo(dtype)
    magnitude = values.abs().nan_to_num(0.0, 0.0, 0.0).clamp_min(info.tiny)
    power_of_two = (magnitude.view(torch.int64) & (0x7FF << 52)).view(torch.float64)
    return power_of_two * info.eps


def identical(b: Tensor, c: Tensor) -> Tensor:
    return (b == c) | (b.isnan() & c.isnan())


def finite_share(tensor: Tensor) -> float:
    if not tensor.is_floating_point() or not tensor.numel():
        return 1.0
    return sum(int(chunk.isfinite().sum()) for _, (chunk,) in rows(tensor)) / tensor.numel()


def typical_scale(baseline: Tensor) -> float:
    """The median, over the first rows, of a row's largest magnitude."""
    for _, (b,) in rows(baseline):
        return float(_row_scale(b, b, b).median())
    return 0.0


def _row_scale(of: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """A row's largest magnitude, leaving out mask fills such as -1e9, which hide any error."""
    size_b = b.abs().nan_to_num(0.0, 0.0, 0.0)
    fills = (size_b == size_b.amax(-1, keepdim=True)) & (b == c)
    return of.abs().nan_to_num(0.0, 0.0, 0.0).masked_fill(fills, 0.0).amax(-1, keepdim=True)


def _scale(of: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(of.abs().nan_to_num(0.0, 0.0, 0.0), _row_scale(of, b, c))


def first(wrong: Tensor, offset: int = 0) -> int | None:
    return offset + int(wrong.flatten().byte().argmax()) if wrong.any() else None


def first_beyond_rounding(
    baseline: Tensor, candidate: Tensor, noise: float = NOISE, only_finite: bool = False
) -> int | None:
    """The flat index of an element that rounding alone does not explain."""
    if not baseline.is_floating_point():
        return first(baseline != candidate)
    for offset, (b, c) in rows(baseline, candidate):
        if torch.equal(b, c):
            continue
        fine = ((c - b).abs() <= ulp(b, baseline.dtype) + noise * _scale(b, b, c)) | identical(b, c)
        if (index := first(~fine & b.isfinite() if only_finite else ~fine, offset)) is not None:
            return index
    return None


def first_nan(baseline: Tensor, candidate: Tensor, only_finite: bool = False) -> int | None:
    """NaN where the baseline has a number is wrong whatever a wider run says: most often, nothing was written there."""
    for offset, (b, c) in rows(baseline, candidate) if baseline.is_floating_point() else ():
        if (index := first(c.isnan() & (b.isfinite() if only_finite else ~b.isnan()), offset)) is not None:
            return index
    return None


@dataclass(frozen=True)
class Trio:
    """The three results, where baseline and candidate differ by more than rounding."""

    baseline: Tensor
    candidate: Tensor
    exact: Tensor
    noise: float = NOISE
    floor: float = SMALLEST_UNIT
    only_finite: bool = False  # leaves out elements where the baseline or the exact result is not finite

    def plainly_fine(self) -> bool:
        """Whether the candidate is nowhere worse than the baseline or than rounding, which spares the probes."""
        return self._first_wrong(None, 1.0, as_good_as_baseline=True) is None

    def baseline_error(self, movement: Tensor | None) -> float:
        """The baseline's own worst error, in units, beyond the rounding of its output."""
        errors = (
            (((b - r).abs() - ulp(r, self.baseline.dtype) / 2) / unit).nan_to_num(0.0, 0.0, 0.0).max()
            for _, (b, _c, r, unit) in self._units(movement)
        )
        return max((float(error) for error in errors), default=0.0)

    def first_wrong(self, movement: Tensor | None, own_error: float) -> int | None:
        """`movement` is how far each exact element moves when the inputs are nudged: how ill-conditioned it is."""
        return self._first_wrong(movement, max(1.0, BASELINE_ERRORS * own_error), as_good_as_baseline=False)

    def _first_wrong(self, movement: Tensor | None, units: float, as_good_as_baseline: bool) -> int | None:
        dtype = self.baseline.dtype
        largest = torch.finfo(dtype).max
        for offset, (b, c, r, unit) in self._units(movement):
            # A result that is within its allowance of the largest number may round to infinity.
            error = (c.clamp(-largest, largest) - r).abs()
            fine = (error <= ulp(r, dtype) + units * unit) | identical(b, c) | identical(r, c)
            fine |= c.isinf() & (c * r > 0) & (r.abs() > largest)
            if as_good_as_baseline:
                fine |= (error <= (b - r).abs()) & b.isfinite() & r.isfinite()
            if self.only_finite:
                fine |= ~(b.isfinite() & r.isfinite())
            if (index := first(~fine, offset)) is not None:
                return index
        return None

    def _units(self, movement: Tensor | None) -> Iterator[tuple[int, list[Tensor]]]:
        tensors = [self.baseline, self.candidate, self.exact, *([] if movement is None else [movement])]
        for offset, (b, c, r, *moved) in rows(*tensors):
            unit = self.noise * _scale(r, b, c) + self.floor
            yield offset, [b, c, r, unit + moved[0].nan_to_num(0.0, 0.0, 0.0) if moved else unit]


def relative_distance(expected: Tensor, actual: Tensor) -> float:
    """‖actual - expected‖ / ‖expected‖ over the elements that are finite in `expected`."""
    difference = size = 0.0
    for _, (e, a) in rows(expected, actual):
        skipped = ~e.isfinite()
        difference += float((a - e).masked_fill_(skipped, 0.0).square_().sum())
        size += float(e.masked_fill(skipped, 0.0).square_().sum())
    if math.isnan(difference):
        return math.inf
    return math.sqrt(difference / size) if size else math.inf if difference else 0.0
