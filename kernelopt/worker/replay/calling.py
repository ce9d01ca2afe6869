"""A recorded call as an entry: in its own autocast and gradient modes, and with a backward pass only if it had one."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from kernelopt.jobs.recording import RecordedCall
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay.objects import defined, revived
from kernelopt.worker.tensors import dtype_named, leaves, map_leaves


class Replayed:
    def __init__(self, call: RecordedCall, programs: Programs, device: str) -> None:
        self._call, self._programs, self._device = call, programs, device
        self._function = defined(programs, call.files[0], call.function)
        self._places = [place for name, place in leaves(call.arguments) if name.endswith("['$tensor']")]
        self._on_host: dict[int, torch.Tensor] = {}  # copied once, since a copy waits for the GPU
        self._prepared: tuple[list[Any], list[Any], dict[str, Any]] | None = None
        self.given: list[Any] = []  # the last call's arguments, of which some may be copies

    def prepare(self, *arguments: Any) -> None:
        """What comes before the next call, which must have these arguments."""
        self._prepared = self._passed(arguments)

    def __call__(self, *arguments: Any) -> Any:
        (self.given, args, kwargs), self._prepared, call = self._prepared or self._passed(arguments), None, self._call
        with torch.set_grad_enabled(call.grad), _autocast(call.autocast, self._device):
            result = self._function(*args, **kwargs)
        return result if call.backward else map_leaves(_detached, result)

    def _passed(self, arguments: Any) -> tuple[list[Any], list[Any], dict[str, Any]]:
        call, places, copies = self._call, iter(self._places), dict[int, torch.Tensor]()

        def as_given(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            note = call.tensors[place := next(places)]
            if note.on_host and not leaf.is_meta and place not in self._on_host:
                self._on_host[place] = leaf.cpu()
            # Autograd lets a call overwrite a result of work, and no leaf. Nothing else restores a host's tensor.
            if (note.dirtied or place in self._on_host) and place not in copies:
                copies[place] = self._on_host.get(place, leaf).clone()
            return copies.get(place, leaf)

        given = map_leaves(as_given, list(arguments))
        return given, *_by_parameter(call.parameters, revived(given, self._programs, call.files, self._device))


def _autocast(dtype: str | None, device: str) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(device, dtype_named(dtype)) if dtype and device != "meta" else contextlib.nullcontext()


def _by_parameter(parameters: Sequence[str], arguments: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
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
