"""A recorded call as an entry: in its own autocast and gradient modes, and with a backward pass only if it had one."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.jobs.recording import RecordedCall, RecordedTensor
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay.objects import defined, revived
from kernelopt.worker.tensors import dtype_named, leaves, map_leaves


def entry_of(call: RecordedCall, programs: Programs, device: str) -> Callable[..., Any]:
    function = defined(programs, call.files[0], call.function)
    notes = [call.tensors[place] for name, place in leaves(call.arguments) if name.endswith("['$tensor']")]
    is_special = any(note.on_host or note.dirtied for note in notes)

    def entry(*arguments: Any) -> Any:
        given = revived(_as_given(arguments, notes) if is_special else arguments, programs, call.files, device)
        args, kwargs = _passed(call.parameters, given)
        with torch.set_grad_enabled(call.grad), _autocast(call.autocast, device):
            result = function(*args, **kwargs)
        return result if call.backward else map_leaves(_detached, result)

    return entry


def _autocast(dtype: str | None, device: str) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(device, dtype_named(dtype)) if dtype and device != "meta" else contextlib.nullcontext()


def _as_given(arguments: Any, notes: Sequence[RecordedTensor]) -> Any:
    remaining = iter(notes)

    def prepare(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        note = next(remaining)
        # Autograd lets a call overwrite a result of other work, and no leaf.
        return leaf.cpu() if note.on_host else leaf.clone() if note.dirtied else leaf

    return map_leaves(prepare, arguments)


def _passed(parameters: Sequence[str], arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = list[Any](), dict[str, Any]()
    for parameter, value in zip(parameters, arguments, strict=True):
        if parameter.startswith("**"):
            kwargs |= value
        elif parameter.endswith("="):
            kwargs[parameter[:-1]] = value
        else:
            args += value if parameter.startswith("*") else [value]
    return args, kwargs


def _detached(leaf: Any) -> Any:
    return leaf.detach() if isinstance(leaf, torch.Tensor) and leaf.grad_fn else leaf
