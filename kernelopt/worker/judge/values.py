"""Other values for a call's inputs: those on which kernels that agree on the workload's own part ways."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from kernelopt.worker.judge.inputs import Change
from kernelopt.worker.tensors import leaves, map_leaves, tensors_in

PADDING = "-inf padding"
LARGE_MEAN, NEGATIVE_MEAN = "mean 1e3", "mean -1e4"
MOST_OPERANDS = 3  # that are each made large in turn; all at once, their products would overflow in any kernel
EPSILON = 2e-3
LABEL_TYPES = (torch.int32, torch.int64)
Rewrite = Callable[[Tensor], Tensor]


def main_input(arguments: Any) -> Tensor | None:
    """The largest tensor among the arguments; of several, the first of floats."""
    tensors = (each for each in tensors_in(arguments) if each.dim())
    return max(tensors, key=lambda each: (each.numel(), each.is_floating_point()), default=None)


def _is_mask(tensor: Tensor) -> bool:
    """Two values, as in a mask of 0 and 1 or of 0 and -inf, which would mean nothing as any others."""
    values = tensor.detach().double()
    low, high = values.min(), values.max()
    return bool(values.numel() > 4 and low != high and ((values == low) | (values == high)).all())


def _floats(arguments: Any) -> list[int]:
    """The places, among the tensors, of those whose values are free to change."""
    return [
        place
        for place, tensor in enumerate(tensors_in(arguments))
        if tensor.is_floating_point() and tensor.numel() and 0 not in tensor.stride() and not _is_mask(tensor)
    ]


def _rewriting(places: list[int], rewrite: Rewrite) -> Callable[[list[Any]], list[Any]]:
    """In place, so that views of one buffer stay so."""

    def apply(arguments: list[Any]) -> list[Any]:
        for tensor in (tensors_in(arguments)[place].detach() for place in places):
            if not tensor.is_floating_point():
                tensor.copy_(rewrite(tensor))
                continue
            limits, values = torch.finfo(tensor.dtype), rewrite(tensor.double())
            values = values.masked_fill(values.abs() < limits.tiny, 0.0)  # GPUs may flush denormals
            tensor.copy_(torch.where(values.isinf(), values, values.clamp(limits.min, limits.max)))
        return arguments

    return apply


def _chance(like: Tensor, share: float) -> Tensor:
    return torch.rand(like.shape, device=like.device) < share


def _flip_signs(values: Tensor) -> Tensor:
    return torch.where(_chance(values, 0.5) & values.isfinite(), -values, values)


def _unsettle(values: Tensor) -> Tensor:
    """Weights that are all ones and biases that are all zeros hide their own absence."""
    return values + torch.randn_like(values) if values.min() == values.max() else _flip_signs(values)


def _scaled(factor: float) -> Rewrite:
    return lambda values: _flip_signs(values) * factor


def _zeros(values: Tensor) -> Tensor:
    """Half of the elements, and the whole of the first row."""
    values = values.masked_fill(_chance(values, 0.5), 0.0)
    if values.dim() > 1:
        values[(0,) * (values.dim() - 1)] = 0.0
    return values


def _padded(values: Tensor) -> Tensor:
    """Rows that start with -inf for most of their length, end with it, start with it for half, and hold nothing else.

    An online softmax fails once that fills a whole tile.
    """
    width, device = values.shape[-1], values.device
    spans = torch.tensor(
        [[0, width - 1 - width // 16], [(width + 1) // 2, width], [0, width // 2], [0, width]], device=device
    )
    first, last = spans[torch.arange(values.shape[:-1].numel(), device=device) % 4].T.reshape(2, *values.shape[:-1], 1)
    columns = torch.arange(width, device=device)
    return values.masked_fill((columns >= first) & (columns < last), float("-inf"))


def _beyond_float32(values: Tensor) -> Tensor:
    """A few integers that no float32 holds, and not so many that their sum overflows."""
    return torch.where(_chance(values, min(1 / 4, 16 / values.numel())), values + (1 << 25) | 1, values)


def scalar_changes(arguments: Any, parameters: Iterable[Any]) -> Iterator[Change]:
    """`parameters` are the entry's values, its defaults included."""
    tensors = tensors_in(arguments)
    sizes = {size for tensor in tensors for size in (*tensor.shape, *tensor.stride(), tensor.numel()) if size > 1}

    def other(leaf: Any) -> Any:
        """Three quarters keeps a sign, and keeps a probability one. An epsilon shows only when it is far larger."""
        if type(leaf) is float:
            return 0.125 if 0 < leaf < EPSILON else leaf * 0.75
        # Such as a seed; not an axis, a tile, or anything that a size may follow from.
        free = type(leaf) is int and leaf > 4 and leaf.bit_count() > 1 and all(n % leaf and leaf % n for n in sizes)
        return leaf + 1 if free else leaf

    if any(type(leaf) in (int, float) and other(leaf) != leaf for _, leaf in leaves(arguments)):
        yield Change("other scalars", lambda arguments: list(map_leaves(other, arguments)))
    for special in {value for value in parameters if type(value) is int and value < -4}:  # as an ignore_index is
        for place in _labels(tensors, main_input(arguments)):
            yield Change(f"a label of {special}", _rewriting([place], functools.partial(_starting_with, special)))


def _starting_with(value: int, labels: Tensor) -> Tensor:
    labels = labels.clone()
    labels[(0,) * labels.dim()] = value
    return labels


def _labels(tensors: list[Tensor], main: Tensor | None) -> list[int]:
    """The places of integer tensors with one value for each row of the main one."""
    rows = main.shape[:-1] if main is not None else None
    return [place for place, each in enumerate(tensors) if each.shape == rows and each.dtype in LABEL_TYPES]


def float_changes(arguments: Any) -> Iterator[Change]:
    tensors, floats = tensors_in(arguments), _floats(arguments)
    names = [name for name, leaf in leaves({"inputs": arguments}) if isinstance(leaf, Tensor)]
    if not floats:
        return
    main = max(floats, key=lambda place: tensors[place].numel())
    operands = [place for place in floats if tensors[place].dim() >= tensors[main].dim()]  # as against weights

    def change(label: str, places: list[int], rewrite: Rewrite) -> Change:
        return Change(label, _rewriting(places, rewrite))

    yield change("both signs", floats, _unsettle)
    yield change("scaled by 30", [main], _scaled(30.0))
    groups = {f"{names[place]} " * (len(operands) > 1): [place] for place in operands[:MOST_OPERANDS]}
    groups["weights "] = [place for place in floats if place not in operands]
    for name, places in ((name, places) for name, places in groups.items() if places):
        # Past the range of float16, where the type has more: a detour through that loses nothing else of bfloat16.
        large = "1e5" if all(torch.finfo(tensors[place].dtype).max > 1e6 for place in places) else "1e4"
        yield change(f"{name}scaled by {large}", places, _scaled(float(large)))
    tiny = "1e-3" if torch.finfo(tensors[main].dtype).tiny > 1e-6 else "1e-6"
    yield change(f"scaled by {tiny}", operands, _scaled(float(tiny)))
    yield change(LARGE_MEAN, [main], lambda values: values + 1e3)
    yield change(NEGATIVE_MEAN, [main], lambda values: values - 1e4)
    yield change("ties", operands, _small_integers)
    yield change("zeros", operands, _zeros)
    if tensors[main].dim() and tensors[main].element_size() > 1:
        yield change(PADDING, [main], _padded)
        for labels in _labels(tensors, tensors[main]):
            yield Change(f"{PADDING} up to {names[labels]}", functools.partial(_pad_to_labels, main, labels))


def _pad_to_labels(main: int, labels: int, arguments: list[Any]) -> list[Any]:
    """A loss is finite, and so is compared, only where its label lies outside the padding."""
    ends = tensors_in(arguments)[labels].unsqueeze(-1)

    def pad(values: Tensor) -> Tensor:
        return values.masked_fill(torch.arange(values.shape[-1], device=values.device) < ends, float("-inf"))

    return _rewriting([main], pad)(arguments)


def _small_integers(values: Tensor) -> Tensor:
    """Three of them, so that an argmax has to choose among tiles."""
    return torch.randint_like(values, 1, 4)


def integer_changes(arguments: Any) -> Iterator[Change]:
    """For integers that are the call's data. Smaller tensors beside those are labels, lengths or positions."""
    tensors, main = tensors_in(arguments), main_input(arguments)
    signed = (torch.int8, torch.int16, torch.int32, torch.int64)
    places = [
        place
        for place, tensor in enumerate(tensors)
        if main is not None and tensor.dtype in signed and tensor.numel() == main.numel() and 0 not in tensor.stride()
    ]
    if places and main is not None and not main.is_floating_point():
        yield Change("integers of both signs", _rewriting(places, _flip_signs))
        yield Change("tied integers", _rewriting(places, _small_integers))
        if tensors[places[0]].element_size() >= 4:
            yield Change("integers over 2^25", _rewriting(places[:1], _beyond_float32))
