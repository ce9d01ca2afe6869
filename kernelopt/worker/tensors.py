"""Nested arguments and results as JSON beside raw storages, with their strides and aliasing."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from kernelopt.errors import KernelOptError

PIECE_BYTES = 256 << 20


def leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor or scalar, named as one would index it."""
    if isinstance(tree, dict):
        for key, item in tree.items():
            yield from leaves(item, f"{name}[{key!r}]" if name else str(key))
    elif isinstance(tree, list | tuple):
        for index, item in enumerate(tree):
            yield from leaves(item, f"{name}[{index}]")
    else:
        yield name, tree


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(change, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(map_leaves(change, item) for item in tree)
    return change(tree)


def storage_id(tensor: torch.Tensor) -> int:
    storage = tensor.untyped_storage()
    return id(storage) if tensor.is_meta else storage.data_ptr()


def raw_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def distinct(tensor: torch.Tensor) -> torch.Tensor:
    """Without the repeats of an expanded axis, so that it can be written to."""
    return tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def same_bytes(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Of two storages. In pieces, since torch.equal makes a mask as long as its operands."""
    if a.numel() != b.numel():
        return False
    return a.data_ptr() == b.data_ptr() or all(
        map(torch.equal, torch.split(a, PIECE_BYTES), torch.split(b, PIECE_BYTES))
    )


def same_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors are the same view of storages with the same bytes."""
    same_view = (a.storage_offset(), a.stride()) == (b.storage_offset(), b.stride())
    return same_view and same_bytes(raw_bytes(a), raw_bytes(b))


def view_of(
    raw: torch.Tensor, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> torch.Tensor:
    """A tensor that owns the storage of `raw`. as_strided refuses to reach past it, where set_ would grow it."""
    whole = torch.empty(0, dtype=dtype, device=raw.device).set_(raw.untyped_storage())
    return whole.as_strided(shape, strides, offset).detach()


@dataclasses.dataclass(frozen=True)
class Packed:
    layout: Any
    storages: list[torch.Tensor]

    @property
    def sizes(self) -> list[int]:
        return [storage.numel() for storage in self.storages]

    def copy(self, allocate: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> "Packed":
        return Packed(self.layout, [allocate(storage) for storage in self.storages])

    def unpack(self) -> Any:
        return self._unpack(self.layout)

    def _unpack(self, node: Any) -> Any:
        match node:
            case {"list": items}:
                return [self._unpack(item) for item in items]
            case {"tuple": items}:
                return tuple(self._unpack(item) for item in items)
            case {"dict": pairs}:
                return {self._unpack(key): self._unpack(item) for key, item in pairs}
            case {"storage": index, "dtype": dtype, "offset": offset, "shape": shape, "strides": strides}:
                tensor = view_of(self.storages[index], dtype_named(dtype), offset, shape, strides)
                return tensor.requires_grad_(node["requires_grad"])
            case {"dtype": dtype}:
                return dtype_named(dtype)
        return node


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def brief(leaf: Any) -> str:
    """As in "float32[4, 128]"."""
    return f"{dtype_name(leaf.dtype)}{list(leaf.shape)}" if isinstance(leaf, torch.Tensor) else repr(leaf)


def dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"{name} is no dtype")
    return dtype


def pack(tree: Any, records: bool = True) -> Packed:
    """Dataclasses and named tuples lose their class, which is enough to compare `records` but not to pass them."""
    storages: dict[int, torch.Tensor] = {}
    return Packed(_describe(tree, storages, records), list(storages.values()))


def _describe(node: Any, storages: dict[int, torch.Tensor], records: bool) -> Any:
    """No closure: one that calls itself is a cycle, which would keep the tensors until Python next collects."""
    describe = functools.partial(_describe, storages=storages, records=records)
    if isinstance(node, torch.Tensor):
        storages.setdefault(storage_id(node), raw_bytes(node))
        return {
            "storage": list(storages).index(storage_id(node)),
            "dtype": dtype_name(node.dtype),
            "offset": node.storage_offset(),
            "shape": list(node.shape),
            "strides": list(node.stride()),
            "requires_grad": node.requires_grad,
        }
    if records and dataclasses.is_dataclass(node):
        return describe(vars(node))
    if isinstance(node, dict):
        return {"dict": [[describe(key), describe(item)] for key, item in node.items()]}
    if isinstance(node, list | tuple) and (records or not hasattr(node, "_fields")):
        return {"list" if isinstance(node, list) else "tuple": [describe(item) for item in node]}
    if isinstance(node, torch.dtype):
        return {"dtype": dtype_name(node)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    raise KernelOptError(
        f"an argument or result is a {type(node).__name__}; only tensors, dtypes, numbers, strings "
        "and lists, tuples or dicts of them can be compared. Wrap the call in a run() that takes and returns those"
    )
