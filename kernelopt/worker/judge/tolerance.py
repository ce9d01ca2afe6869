"""When two tensors count as the same result. docs/gates.md gives the rule and its reasons.

`b` is the baseline's tensor, `c` the candidate's, and `r` the float64 run's.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

NOISE = 2.0**-17  # relative to a row's scale: what reordering float32 arithmetic may cost
SMALLEST_UNIT = 2.0**-126
BASELINE_ERRORS = 10.0
CHUNK = 1 << 24


def rows(*tensors: Tensor) -> Iterator[tuple[int, list[Tensor]]]:
    """Tensors of one shape in float64, a few whole rows at a time, each with the flat index of its first element."""
    width = max(tensors[0].shape[-1], 1) if tensors[0].dim() else 1
    flat = [tensor.detach().reshape(-1, width) for tensor in tensors]
    step = max(CHUNK // width, 1)
    for start in range(0, len(flat[0]), step):
        yield start * width, [tensor[start : start + step].double() for tensor in flat]


def ulp(values: Tensor, dtype: torch.dtype) -> Tensor:
    """One step of `dtype` at each value."""
    info = torch.finfo(dtype)
    magnitude = values.abs().nan_to_num(0.0, 0.0, 0.0).clamp_min(info.tiny)
    power_of_two = (magnitude.view(torch.int64) & (0x7FF << 52)).view(torch.float64)
    return power_of_two * info.eps


def identical(b: Tensor, c: Tensor) -> Tensor:
    return (b == c) | (b.isnan() & c.isnan())


def _scale(of: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Each element's magnitude or its row's largest, leaving out mask fills such as -1e9, which hide any error."""
    size_b = b.abs().nan_to_num(0.0, 0.0, 0.0)
    fills = (size_b == size_b.amax(-1, keepdim=True)) & (b == c)
    size = of.abs().nan_to_num(0.0, 0.0, 0.0)
    return torch.maximum(size, size.masked_fill(fills, 0.0).amax(-1, keepdim=True))


def _first(wrong: Tensor, offset: int) -> int | None:
    return offset + int(wrong.flatten().byte().argmax()) if wrong.any() else None


def first_beyond_rounding(baseline: Tensor, candidate: Tensor) -> int | None:
    """The flat index of an element that rounding alone does not explain."""
    if not baseline.is_floating_point():
        return _first(baseline != candidate, 0)
    if baseline.element_size() > 1 and torch.equal(baseline, candidate):
        return None
    for offset, (b, c) in rows(baseline, candidate):
        near = (c - b).abs() <= ulp(b, baseline.dtype) + NOISE * _scale(b, b, c)
        if (index := _first(~(near | identical(b, c)), offset)) is not None:
            return index
    return None


def _units(baseline: Tensor, candidate: Tensor, exact: Tensor, movement: Tensor) -> Iterator[tuple[int, list[Tensor]]]:
    for offset, (b, c, r, moved) in rows(baseline, candidate, exact, movement):
        yield offset, [b, c, r, NOISE * _scale(r, b, c) + moved.nan_to_num(0.0, 0.0, 0.0) + SMALLEST_UNIT]


def baseline_error(baseline: Tensor, candidate: Tensor, exact: Tensor, movement: Tensor) -> float:
    """The baseline's own worst error, in units, beyond the rounding of its output."""
    errors = (
        (((b - r).abs() - ulp(r, baseline.dtype) / 2) / unit).nan_to_num(0.0, 0.0, 0.0).max()
        for _, (b, _c, r, unit) in _units(baseline, candidate, exact, movement)
    )
    return max((float(error) for error in errors), default=0.0)


def first_beyond_float64(
    baseline: Tensor, candidate: Tensor, exact: Tensor, movement: Tensor, own_error: float
) -> int | None:
    """`movement` is how far each exact element moves when the inputs are nudged: how ill-conditioned it is."""
    allowed_units = max(1.0, BASELINE_ERRORS * own_error)
    for offset, (b, c, r, unit) in _units(baseline, candidate, exact, movement):
        near = (c - r).abs() <= ulp(r, baseline.dtype) + allowed_units * unit
        if (index := _first(~(near | identical(b, c) | identical(r, c)), offset)) is not None:
            return index
    return None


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
