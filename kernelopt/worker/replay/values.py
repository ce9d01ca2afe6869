"""Values for a recorded tensor: fresh ones from its distribution, or the recorded ones fitted to other sizes."""

from collections.abc import Mapping

import torch
from torch import Tensor

PIECE = 1 << 24


def drawn(quantiles: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Never beyond the recorded range, so a decay stays negative and a gate under one."""
    table = quantiles if dtype == torch.float64 else quantiles.float()
    found = torch.empty(shape, dtype=dtype, device=table.device)
    for piece in torch.split(found.view(-1), PIECE):
        place = torch.rand(len(piece), dtype=table.dtype, device=table.device).mul_(len(table) - 1)
        below = place.int().clamp_(max=len(table) - 2)
        piece.copy_(table[below].lerp_(table[1:][below], place.sub_(below)))
    return found


def fitted(values: Tensor, shape: tuple[int, ...], extents: Mapping[int, int]) -> Tensor:
    """`extents` has each of the call's sizes, and products of sizes, with what it has become."""
    is_index = values.dtype in (torch.int32, torch.int64) and values.numel() > 0
    if not is_index or (tuple(values.shape) == shape and all(old == new for old, new in extents.items())):
        return _repeated(values, shape)
    if values.dim() == 1 and len(values) > 1:
        if values[0] == 0 and int(values[-1]) in extents and (values.diff() >= 0).all():
            return _offsets(values, shape[0], extents[int(values[-1])])
        if torch.equal(values.sort().values, torch.arange(len(values), dtype=values.dtype, device=values.device)):
            return _repeated(values, shape).argsort(stable=True).argsort().to(values.dtype)
    return _repeated(_in_range(values, extents), shape)


def _repeated(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    for axis, size in enumerate(shape):
        if (kept := values.shape[axis]) != size:
            copies = [values] * -(-size // kept)
            values = (torch.cat(copies, axis) if len(copies) > 1 else values).narrow(axis, 0, size)
    return values


def _offsets(values: Tensor, count: int, end: int) -> Tensor:
    """Where sequences start, in the same proportions. None is empty unless one was, or there is no room."""
    places = torch.linspace(0, len(values) - 1, count, dtype=torch.float64, device=values.device)
    below = places.long().clamp(max=len(values) - 2)
    shares = values[below].double().lerp(values[below + 1].double(), places - below) / values[-1]
    least = torch.arange(count, device=values.device) * int(bool((values.diff() > 0).all()) and end >= count - 1)
    return ((shares * (end - least[-1])).round() + least).to(values.dtype)


def _in_range(values: Tensor, extents: Mapping[int, int]) -> Tensor:
    """They may index any size that is over the largest, and so stay under all of those. Negative ones are flags."""
    low, high = int(values.clamp(min=0).min()), int(values.max())
    bounds = {old: new for old, new in extents.items() if old > high}
    found = values.long()
    if bounds and (limit := min(bounds.values())) <= high:
        first = int(low > 0 and limit > 1)  # lengths that were positive stay so
        found = (found - first) % (limit - first) + first
    elif bounds and high >= min(bounds) // 2 and limit > min(bounds):  # they fill their range, which has grown
        found = found * limit // min(bounds)
    if extents.get(high, high) < high:  # lengths, of which the longest fills its axis
        found = found.clamp(max=extents[high])
    return torch.where(values < 0, values, found.to(values.dtype))
