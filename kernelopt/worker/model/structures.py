"""A model's arguments and results, which may be objects of any class with tensors in them."""

import collections
import copy
import enum
import functools
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

DEEPEST_OBJECT = 6
SIMPLE = (torch.Tensor, torch.dtype, bool, int, float, str, types.NoneType)
Change = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def changed(self, change: Change) -> "Arguments":
        return Arguments(*_rebuilt((self.args, self.kwargs), change))

    def anew(self) -> "Arguments":
        """The same tensors in new containers, since a model may add to one, as to a cache."""
        return self if self._is_flat else self.changed(lambda tensor: tensor)

    @functools.cached_property
    def _is_flat(self) -> bool:
        return all(isinstance(each, SIMPLE) for each in (*self.args, *self.kwargs.values()))

    @functools.cached_property
    def tensors(self) -> list[torch.Tensor]:
        found: list[torch.Tensor] = []

        def note(tensor: torch.Tensor) -> torch.Tensor:
            found.append(tensor)
            return tensor

        self.changed(note)
        return found

    @property
    def versions(self) -> list[int]:
        """Each goes up when eager PyTorch writes to its tensor."""
        return [each._version for each in self.tensors]

    def given_to(self, model: Callable[..., Any]) -> Any:
        return Call(self, model)()


class Call:
    """One that is made again and again."""

    def __init__(self, given: Arguments, model: Callable[..., Any]) -> None:
        self._given, self._model = given, model
        self._prepared: Arguments | None = None

    def prepare(self) -> None:
        """Keeps the making of new containers out of the next call's time."""
        self._prepared = self._given.anew()

    def __call__(self) -> Any:
        given, self._prepared = self._prepared or self._given.anew(), None
        with torch.no_grad():
            return self._model(*given.args, **given.kwargs)


def _fields(value: Any) -> dict[str, Any]:
    """Of an object that is data."""
    if callable(value) or isinstance(value, enum.Enum | types.ModuleType):
        return {}
    members = (item for kind in type(value).__mro__ for item in vars(kind).items())
    slots = (name for name, each in members if isinstance(each, types.MemberDescriptorType) and "__" not in name)
    return getattr(value, "__dict__", {}) | {name: getattr(value, name) for name in slots if hasattr(value, name)}


def _rebuilt(value: Any, change: Change, depth: int = 0) -> Any:
    if isinstance(value, SIMPLE):
        return change(value) if isinstance(value, torch.Tensor) else value
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_rebuilt(item, change, depth) for item in value])
    if isinstance(value, dict):
        new = copy.copy(value)
        for key, item in value.items():
            new[key] = _rebuilt(item, change, depth)
        return new
    is_python = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    if not (is_python and depth < DEEPEST_OBJECT and (fields := _fields(value))):
        return value
    if (new := copy.copy(value)) is value:
        return value
    for name, item in fields.items():
        object.__setattr__(new, name, _rebuilt(item, change, depth + 1))
    return new


def plain(value: Any, depth: int = 0) -> Any:
    """As dicts and lists of what the gates can compare. Of anything else only the name of its class is left."""
    if isinstance(value, SIMPLE):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple | collections.deque):
        return [plain(item, depth) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if type(value).__module__ == "numpy" and hasattr(value, "shape"):
        return torch.tensor(value.copy()) if value.dtype.kind in "biufc" else plain(value.tolist(), depth)
    if depth < DEEPEST_OBJECT and (fields := _fields(value)):
        return plain(dict(sorted(fields.items())), depth + 1)
    return type(value).__name__
