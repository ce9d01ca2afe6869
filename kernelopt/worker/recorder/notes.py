"""One call as it is written down. kernelopt/jobs/recording.py has the fields."""

import hashlib
import inspect
import json
import re
import sys
from collections.abc import Mapping
from typing import Any

from . import graph, values
from .arguments import Arguments, Unfit, storage_of
from .places import Name, Places
from .spool import Spool

FLOAT = re.compile(r"(?<=[\[ ])-?\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)(?=[,\]}])")
MARKS: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*{}", inspect.Parameter.VAR_KEYWORD: "**{}"}


class Note:
    """Raises Unfit. It holds the call's tensors until `finish`."""

    def __init__(self, places: Places, callee: Name, signature: inspect.Signature, given: Mapping[str, Any]) -> None:
        torch = sys.modules["torch"]
        self.callee, self._arguments = callee, Arguments(places, callee.file)
        parameters, trees, by_name = [], [], False
        for name, parameter in signature.parameters.items():
            try:
                trees.append(self._arguments.tree(given[name]))
            except Unfit as error:
                if given[name] is not parameter.default:
                    raise Unfit(f"its argument `{name}` is or holds {error}") from None
                by_name = True
                continue
            keyword = by_name or parameter.kind is parameter.KEYWORD_ONLY
            parameters.append(MARKS.get(parameter.kind, "{}=" if keyword else "{}").format(name))
        tensors = self._arguments.tensors
        self.storages = list(dict.fromkeys(map(storage_of, tensors)))
        self.producers = [tensor.grad_fn for tensor in tensors]
        self._versions = [graph.version(tensor) for tensor in tensors]
        device = next((tensor.device.type for tensor in tensors if not tensor.is_cpu), "cpu")
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        self.fields: dict[str, Any] = {
            "files": [str(file) for file in self._arguments.files],
            "function": callee.name,
            "parameters": parameters,
            "arguments": trees,
            "tensors": [self._layout(tensor, device) for tensor in tensors],
            "autocast": autocast and str(autocast).removeprefix("torch."),
            "grad": torch.is_grad_enabled(),
        }
        self.samples: list[Any] | None = None

    @property
    def has_object(self) -> bool:
        return self._arguments.has_object

    @property
    def has_gradients(self) -> bool:
        return any(tensor.is_leaf and tensor.grad is not None for tensor in self._arguments.tensors)

    @property
    def key(self) -> str:
        """Calls that differ only in a float, such as a learning rate, count as one."""
        return hashlib.sha256(FLOAT.sub("0.0", json.dumps(self.fields)).encode()).hexdigest()[:16]

    def take_samples(self) -> None:
        torch = sys.modules["torch"]
        if not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
            with graph.unseen():
                self.samples = [values.sample(tensor) for tensor in self._arguments.tensors]

    def finish(self) -> None:
        pairs = zip(self._arguments.tensors, self._versions, strict=True)
        self._dirtied = [each.grad_fn is not None and graph.version(each) != version for each, version in pairs]
        self._arguments.tensors, self.producers = [], []

    def write(self, key: str, spool: Spool) -> bool:
        """False where its values do not fit."""
        with graph.unseen():
            summaries = [values.summary(sample) for sample in self.samples or ()]
        names = spool.keep([content for content, _ in summaries])
        if names is not None:
            rows = zip(self.fields["tensors"], names, summaries, self._dirtied, strict=True)
            tensors = [each | {"values": name, "kept": kept, "dirtied": dirty} for each, name, (_, kept), dirty in rows]
            spool.once(key=key, call=self.fields | {"tensors": tensors})
        return names is not None

    def _layout(self, tensor: Any, device: str) -> dict[str, Any]:
        """A lone view's offset counts only for its alignment, or each batch cut from a data set would be a new call."""
        storage, offset = storage_of(tensor), tensor.storage_offset()
        alone = sum(storage_of(each) == storage for each in self._arguments.tensors) == 1
        return {
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "shape": list(tensor.shape),
            "strides": list(tensor.stride()),
            "offset": offset % max(16 // tensor.element_size(), 1) if alone else offset,
            "storage": self.storages.index(storage),
            "requires_grad": tensor.requires_grad,
            "on_host": tensor.is_cpu and device != "cpu",
        }
