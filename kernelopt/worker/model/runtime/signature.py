"""What a plan requires of a call's arguments."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import torch


def _has_strides(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def signature_of(value: Any) -> list[str]:
    """The shapes, types and strides of a call's arguments, whether they come by place or by name."""
    if isinstance(value, torch.Tensor):
        if not _has_strides(value):
            return ["a sparse or nested tensor"]
        return [f"{str(value.dtype)[6:]}{list(value.shape)}, strides {value.stride()}"]
    return sorted(each for item in _items(value) for each in signature_of(item))


def _items(value: Any) -> Iterable[Any]:
    if dataclasses.is_dataclass(value):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, int | float | str):
        return [value]
    return [each for item in _items(value) for each in _scalars(item)]


def conditions_of(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """What else the generated code may depend on."""
    return *map(torch.is_autocast_enabled, ("cuda", "cpu")), *_scalars(given)


def form_of(given: tuple[Any, ...]) -> list[Any]:
    """Quick to make. It is equal only for calls with one signature, device and scalars, and with no containers."""
    form: list[Any] = []
    for each in given:
        if isinstance(each, torch.Tensor) and _has_strides(each):
            form.append((each.shape, each.stride(), each.dtype, each.device))
        else:
            form.append(each if each is None or type(each) in (bool, int, float, str) else object())
    return form
