"""Turns a recording's names and objects back into the active version's own.

A recording is data. It can name only what a file of the snapshot defines, a module class of torch's, or a dtype.
"""

import functools
import types
from collections.abc import Sequence
from typing import Any

import torch
import triton.language as tl

from kernelopt.errors import KernelOptError
from kernelopt.worker.programs import Programs


def defined(programs: Programs, path: str, qualified: str) -> Any:
    module, (first, *rest) = programs.module(path), qualified.split(".")
    top = getattr(module, first, None)
    owner = getattr(top, "__module__", None) if isinstance(top, type | types.FunctionType) else None
    borrowed = isinstance(top, types.ModuleType | types.BuiltinFunctionType) or (owner and not programs.owns(owner))
    hidden = any(name.startswith("__") and name != "__call__" for name in (first, *rest))
    found = None if borrowed or hidden else functools.reduce(lambda inner, name: getattr(inner, name, None), rest, top)
    if found is None:
        raise KernelOptError(f"the recording names {qualified}, which {path.partition('/')[2]} does not define")
    return found


def revived(node: Any, programs: Programs, files: Sequence[str], device: str) -> Any:
    def revive(item: Any) -> Any:
        return revived(item, programs, files, device)

    match node:
        case {"$device": _}:  # as a tensor there has it, so that the two are equal
            return torch.device(device, 0) if device == "cuda" else torch.device(device)
        case {"$constexpr": value}:
            return tl.constexpr(revive(value))
        case {"$name": name}:
            return _named(name, programs, files)
        case {"$record": name, "fields": fields}:
            return tuple.__new__(_named(name, programs, files), revive(fields))
        case {"$object": name, "fields": fields}:
            return _built(_named(name, programs, files), revive(fields))
        case dict():
            return {key: revive(item) for key, item in node.items()}
        case list() | tuple():
            return type(node)(map(revive, node))
    return node


def _named(name: str, programs: Programs, files: Sequence[str]) -> Any:
    place, _, qualified = name.partition("::")
    if place.isdigit():
        return defined(programs, files[int(place)], qualified)
    if name == "types::SimpleNamespace":
        return types.SimpleNamespace
    found = getattr({"triton": tl, "torch.nn": torch.nn}.get(place), qualified, None)
    if not (isinstance(found, tl.dtype) or (isinstance(found, type) and issubclass(found, torch.nn.Module))):
        raise KernelOptError(f"the recording names {name}, which is neither a dtype nor a module of torch's")
    return found


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    """No code of the class runs."""
    built = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    if isinstance(built, torch.nn.Module):
        torch.nn.Module.__init__(built)
        for name in [name for name, value in fields.items() if isinstance(value, torch.nn.Module)]:
            built.add_module(name, fields.pop(name))
    vars(built).update(fields)
    return built
