"""A recorded call's arguments, made anew."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from kernelopt.jobs.recording import RecordedCall, RecordedTensor
from kernelopt.worker.files import FileStore
from kernelopt.worker.replay import values
from kernelopt.worker.replay.layouts import Layout, at_sizes
from kernelopt.worker.tensors import distinct, dtype_named, view_of


def made(
    call: RecordedCall, sizes: Mapping[int, int], files: FileStore, device: str, unfilled_from: float
) -> list[Any]:
    """Random tensors of `unfilled_from` elements or more get no values. Objects stay dicts, for objects.revived."""
    layouts = [at_sizes(tensor, sizes) for tensor in call.tensors]
    lengths: dict[int, int] = {}
    for tensor, layout in zip(call.tensors, layouts, strict=True):
        length = layout.reach * dtype_named(tensor.dtype).itemsize
        lengths[tensor.storage] = max(lengths.get(tensor.storage, 0), length)
    hollow = {t.storage for t, at in zip(call.tensors, layouts, strict=True) if is_hollow(t, at.shape, unfilled_from)}
    storages = {
        number: (torch.empty if number in hollow else torch.zeros)(length, dtype=torch.uint8, device=device)
        for number, length in lengths.items()
    }
    tensors, extents = [], _extents(call.tensors, layouts)
    for tensor, layout in zip(call.tensors, layouts, strict=True):
        view = view_of(storages[tensor.storage], dtype_named(tensor.dtype), layout.offset, layout.shape, layout.strides)
        if tensor.storage not in hollow and view.numel():
            _fill(distinct(view), tensor, files, extents)
        tensors.append(view.requires_grad_(tensor.requires_grad))
    return [_with_tensors(argument, tensors) for argument in call.arguments]


def is_hollow(tensor: RecordedTensor, shape: Sequence[int], unfilled_from: float) -> bool:
    return tensor.kept is None and math.prod(shape) >= unfilled_from


def _extents(tensors: Sequence[RecordedTensor], layouts: Sequence[Layout]) -> dict[int, int]:
    """An index may count along one axis, or through the first few."""
    pairs = [(tensor.shape, layout.shape) for tensor, layout in zip(tensors, layouts, strict=True)]
    products = ([itertools.accumulate(shape, int.__mul__) for shape in pair] for pair in pairs)
    return {old: new for pair in (*products, *pairs) for old, new in zip(*pair, strict=True)}


def _fill(view: Tensor, tensor: RecordedTensor, files: FileStore, extents: Mapping[int, int]) -> None:
    raw = torch.frombuffer(bytearray(files.read(tensor.values)), dtype=torch.uint8).to(view.device)
    if tensor.kept is None:
        view.copy_(values.drawn(raw.view(torch.float64), tuple(view.shape), view.dtype))
    else:
        view.copy_(values.fitted(raw.view(view.dtype).view(tensor.kept), tuple(view.shape), extents))


def _with_tensors(node: Any, tensors: list[Tensor]) -> Any:
    match node:
        case {"$tensor": place}:
            return tensors[place]
        case {"$dtype": name}:
            return dtype_named(name)
        case {"$tuple": items}:
            return tuple(_with_tensors(items, tensors))
        case list():
            return [_with_tensors(item, tensors) for item in node]
        case dict():
            return {key: _with_tensors(item, tensors) for key, item in node.items()}
    return node
