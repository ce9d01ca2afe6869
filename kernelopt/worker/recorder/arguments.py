"""A call's arguments as JSON. Whatever is not a number, a string or a container is a dict with a key such as "$tensor".

kernelopt/worker/replay/objects.py reads them back.
"""

import dataclasses
import enum
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .places import Name, Places

MOST_LEAVES = 512
MOST_TENSORS = 64
MODULE_STATE = ("_parameters", "_buffers", "_modules")


class Unfit(Exception):
    """The call cannot be made again from what can be written down."""


def tensors_in(value: Any, depth: int = 4) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item, depth - 1)
    elif depth and dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from tensors_in(getattr(value, "__dict__", {}), depth - 1)


def incomparable(result: Any, depth: int = 8) -> str | None:
    """The kind of a part of a result that the gates cannot compare."""
    torch = sys.modules["torch"]
    if result is None or isinstance(result, torch.Tensor | torch.dtype | bool | int | float | str):
        return None
    if dataclasses.is_dataclass(result) and hasattr(result, "__dict__"):
        result = vars(result)
    if not (depth and isinstance(result, list | tuple | dict)):
        return type(result).__name__
    parts = result.items() if isinstance(result, dict) else result
    return next(filter(None, (incomparable(part, depth - 1) for part in parts)), None)


def storage_of(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage().data_ptr())
    except (RuntimeError, NotImplementedError):
        raise Unfit("a tensor with no memory of its own") from None


class Arguments:
    def __init__(self, places: Places, file: Path) -> None:
        self._places, self._torch, self._leaves = places, sys.modules["torch"], 0
        self.files = [file]  # a name in the trees has its file's place in this list
        self.tensors: list[Any] = []
        self.has_object = False

    def tree(self, value: Any) -> Any:
        torch, kind = self._torch, type(value)
        self._leaves += 1
        if self._leaves > MOST_LEAVES:
            raise Unfit(f"over {MOST_LEAVES} values")
        if value is None or kind in (bool, int, str, float):
            return value
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if kind is list:
            return [self.tree(item) for item in value]
        if kind in (tuple, torch.Size):
            return {"$tuple": [self.tree(item) for item in value]}
        if isinstance(value, dict) and kind.__module__ in ("builtins", "collections"):
            if not all(type(key) is str and not key.startswith("$") for key in value):
                raise Unfit("a dict whose keys are not names")
            return {key: self.tree(item) for key, item in value.items()}
        if kind is torch.dtype:
            return {"$dtype": str(value).removeprefix("torch.")}
        if kind is torch.device:
            return {"$device": value.type}
        if kind.__module__ == "numpy" and getattr(value, "shape", None) == () and kind.__name__ != "ndarray":
            return self.tree(value.item())
        return self._object(value)

    def _tensor(self, tensor: Any) -> Any:
        torch = self._torch
        plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not plain or tensor.is_meta or tensor.is_nested or tensor.is_quantized or tensor.is_conj():
            raise Unfit(f"a {type(tensor).__name__} that is not dense and plain")
        storage_of(tensor)
        if not any(each is tensor for each in self.tensors):
            self.tensors.append(tensor)
        if len(self.tensors) > MOST_TENSORS:
            raise Unfit(f"over {MOST_TENSORS} tensors")
        return {"$tensor": next(place for place, each in enumerate(self.tensors) if each is tensor)}

    def _object(self, value: Any) -> Any:
        kind: Any = type(value)
        language = sys.modules.get("triton.language")
        if language and kind is language.dtype:
            return {"$name": f"triton::{next(name for name, each in vars(language).items() if each is value)}"}
        if language and kind is language.constexpr:
            return {"$constexpr": self.tree(value.value)}
        if isinstance(value, enum.Enum) and (value.name or "").isidentifier():
            return {"$name": f"{self._name(kind)}.{value.name}"}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {"$record": self._name(kind), "fields": self.tree(list(value))}
        if isinstance(value, self._torch.nn.Module):
            self.has_object = True
            usual = vars(self._torch.nn.Module())
            fields = {key: item for key, item in vars(value).items() if key not in usual or key == "training"}
            fields |= {key: item for part in MODULE_STATE for key, item in vars(value)[part].items()}
            return {"$object": self._name(kind), "fields": self.tree(fields)}
        if callable(value) and self._places.name_of(value):
            return {"$name": self._name(value)}
        if kind is types.SimpleNamespace:
            return {"$object": "types::SimpleNamespace", "fields": self.tree(vars(value))}
        if kind.__new__ is object.__new__ and hasattr(value, "__dict__") and not getattr(kind, "__slots__", ()):
            self.has_object |= not dataclasses.is_dataclass(value)
            return {"$object": self._name(kind), "fields": self.tree(vars(value))}
        raise Unfit(f"a {kind.__name__}")

    def _name(self, thing: Any) -> str:
        own = getattr(thing, "__name__", "value")
        if getattr(self._torch.nn, own, None) is thing:
            return f"torch.nn::{own}"
        name: Name | None = self._places.name_of(thing)
        if name is None:
            raise Unfit(f"a {own} that cannot be imported by its name")
        if name.file not in self.files:
            self.files.append(name.file)
        return f"{self.files.index(name.file)}::{name.name}"
