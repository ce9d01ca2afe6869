"""What is kept of a tensor's values: their distribution where any draw from it would do, and else the values."""

import math
import sys
from typing import Any

KEPT_BYTES = 16 << 20  # of one tensor
LOOKED_AT = 1 << 20
FEWEST = 256  # with fewer values, nothing can be told of their order
QUANTILES = 1025


def corner(tensor: Any, elements: int) -> Any:
    """The tensor's first part, with whole rows if they fit."""
    shape = list(tensor.shape)
    while math.prod(shape) > elements:
        axis = max(range(len(shape) - 1), key=shape.__getitem__, default=-1)
        axis = axis if shape[axis] > 1 else -1
        shape[axis] = -(-shape[axis] // 2)
    return tensor[tuple(map(slice, shape))]


def sample(tensor: Any) -> Any:
    """A copy on the host, taken before the call can overwrite the tensor."""
    distinct = tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    part = corner(distinct, KEPT_BYTES // tensor.element_size())
    return part.to("cpu", copy=True, memory_format=sys.modules["torch"].contiguous_format)


def summary(values: Any) -> tuple[bytes, list[int] | None]:
    """The raw values with their shape; or quantiles in float64, and None."""
    torch = sys.modules["torch"]
    looked_at = corner(values, LOOKED_AT).double() if values.is_floating_point() else None
    if looked_at is None or not _is_noise(looked_at):
        return _raw(values), list(values.shape)
    ordered = looked_at.flatten().sort().values
    places = torch.arange(QUANTILES, device="cpu") * (len(ordered) - 1) // (QUANTILES - 1)
    return _raw(ordered[places]), None


def _raw(values: Any) -> bytes:
    return bytes(values.reshape(-1).view(sys.modules["torch"].uint8).numpy().tobytes()) if values.numel() else b""


def _is_noise(values: Any) -> bool:
    """Masks, padding, running sums, probabilities and unit vectors are not."""
    if values.numel() < FEWEST or not values.isfinite().all() or (values == 0).double().mean() > 0.05:
        return False
    if len(values.flatten()[: 16 * FEWEST].unique()) < 16:
        return False
    axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    return not any(_follows_its_neighbour(values, axis) or _is_normalized(values, axis) for axis in axes)


def _follows_its_neighbour(values: Any, axis: int) -> bool:
    centred, length = values - values.mean(), values.shape[axis] - 1
    products = centred.narrow(axis, 0, length) * centred.narrow(axis, 1, length)
    return bool(products.mean().abs() > max(0.1, 5 / math.sqrt(products.numel())) * centred.square().mean())


def _is_normalized(values: Any, axis: int) -> bool:
    """Whether each row has the same sum or the same norm, or holds the logarithms of probabilities."""
    length = values.shape[axis]
    if values.logsumexp(axis).abs().max() < 0.05:
        return True
    if values.numel() < 4 * length:
        return bool((values.sum(axis) - 1).abs().max() < 0.01)
    return any(each.sum(axis).std() < 0.1 * each.std() * math.sqrt(length) for each in (values, values.square()))
