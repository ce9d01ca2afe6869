"""Runs Inductor's graphs, and cuDNN's recurrent layers, as CUDA graphs."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from kernelopt.worker.model.runtime.signature import signature_of


class Replayed:
    """Runs a graph as a CUDA graph, of which each model that shares it gets its own."""

    def __init__(self, call: Any, weights: list[int]) -> None:
        self._call, self._weights, self._lock = call, weights, threading.Lock()
        self._stream: Any = None
        self._recordings: dict[tuple[int, ...], _Recording | None] = {}  # by the weights' addresses
        self._storages: dict[tuple[int, ...], list[weakref.ref[Any]]] = {}
        self._can_record = True
        self.replays = 0

    def __call__(self, inputs: list[Any]) -> Any:
        with self._lock, torch.cuda.device(inputs[0].device):
            stream = torch.cuda.current_stream()
            self._stream = self._stream or stream
            usable = self._stream == stream and not torch.cuda.is_current_stream_capturing()
            if usable and (recording := self._recording(inputs)):
                self.replays += 1
                return recording.replay(inputs)
        return self._call(inputs)

    def _recording(self, inputs: list[Any]) -> "_Recording | None":
        """From the second call on: the first compiles and tunes, and weights that keep moving are not worth it."""
        addresses = tuple(inputs[index].data_ptr() for index in self._weights)
        if addresses not in self._recordings:
            for gone in [key for key, each in self._storages.items() if any(ref() is None for ref in each)]:
                del self._recordings[gone], self._storages[gone]
            if len(self._recordings) < 32:
                self._recordings[addresses] = None
                self._storages[addresses] = [weakref.ref(inputs[index].untyped_storage()) for index in self._weights]
        elif self._recordings[addresses] is None and self._can_record:
            try:
                self._recordings[addresses] = _Recording(self._call, inputs, self._weights)
            except RuntimeError:  # it waits for the GPU, or does something else that a CUDA graph cannot
                self._can_record = False
                torch.cuda.set_stream(self._stream)
        return self._recordings.get(addresses)


class _Recording:
    """Inputs are copied in and results out, so no later call overwrites a result."""

    def __init__(self, call: Any, inputs: list[Any], weights: list[int]) -> None:
        self._copies = {
            index: each.new_empty_strided(each.shape, each.stride()).copy_(each)
            for index, each in enumerate(inputs)
            if index not in weights
        }
        given = [self._copies.get(index, each) for index, each in enumerate(inputs)]
        self._graph = torch.cuda.CUDAGraph()
        own = torch.cuda.Stream()  # type: ignore[no-untyped-call]  # graphs of one stream share cuBLAS's workspace
        with torch.cuda.graph(self._graph, stream=own, capture_error_mode="thread_local"):
            self._results = call(list(given))
        stores = [each.untyped_storage().data_ptr() for each in self._results if isinstance(each, torch.Tensor)]
        if len(set(stores) - {each.untyped_storage().data_ptr() for each in given}) < len(stores):
            raise RuntimeError("copies of the results would not share memory as the results do")

    def replay(self, inputs: list[Any]) -> list[Any]:
        for index, copy in self._copies.items():
            copy.copy_(inputs[index])
        inputs.clear()
        self._graph.replay()
        return [_copy_of(each) if isinstance(each, torch.Tensor) else each for each in self._results]


def _copy_of(tensor: Any) -> Any:
    return tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


class ReplayedLayer:
    """An LSTM, GRU or RNN as a CUDA graph. Dynamo leaves it to cuDNN, which makes launches for every time step."""

    def __init__(self, layer: Any) -> None:
        self.layer, self.replayed = layer, dict[str, Replayed]()  # by all that cuDNN's launches depend on
        disable: Any = torch.compiler.disable
        self.methods = {each.__name__: disable(each) for each in (self.forward, self.flatten_parameters)}

    def forward(self, input: Any, hx: Any = None) -> Any:
        layer, paired = self.layer, isinstance(hx, tuple | list)
        given = [input, *(hx if paired else [] if hx is None else [hx])]
        weights = [getattr(layer, name) for name in layer._flat_weights_names]
        on_gpu = all(type(each) in (torch.Tensor, torch.nn.Parameter) and each.is_cuda for each in (*weights, *given))
        if not on_gpu or layer.training or torch.is_grad_enabled() or torch.is_autocast_enabled():
            return type(layer).forward(layer, input, hx)

        def call(inputs: list[Any]) -> list[Any]:
            first, *state = inputs[len(layer._flat_weights_names) :]
            output, last = type(layer).forward(layer, first, tuple(state) if paired else next(iter(state), None))
            return [output, *(last if isinstance(last, tuple) else [last])]

        cudnn: Any = torch.backends.cudnn
        modes = (cudnn.enabled, cudnn.rnn.fp32_precision, torch.is_inference_mode_enabled(), layer.batch_first, paired)
        key = str([modes, *map(signature_of, (*weights, *given))])
        if key not in self.replayed and len(self.replayed) < 8:
            self.replayed[key] = Replayed(call, list(range(len(weights))))
        output, *last = self.replayed.get(key, call)([*weights, *given])
        return output, tuple(last) if last[1:] else last[0]

    def flatten_parameters(self) -> None:
        """Many models ask for it in each call. It would move the weights every time, and none could be replayed."""
        if len({each.untyped_storage().data_ptr() for each in self.layer.parameters()}) > 1:
            type(self.layer).flatten_parameters(self.layer)


def recurrent_layers(model: torch.nn.Module) -> list[ReplayedLayer]:
    """Only PyTorch's own: a replay would skip what a subclass does in Python."""
    return [
        ReplayedLayer(each) for each in model.modules() if type(each) in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN)
    ]


@contextlib.contextmanager
def replaying(layers: list[ReplayedLayer]) -> Iterator[None]:
    """Between calls the user's model is as it was, and a layer that they have patched is left alone."""
    taken = [each for each in layers if not each.methods.keys() & vars(each.layer).keys()]
    for each in taken:
        vars(each.layer).update(each.methods)
    try:
        yield
    finally:
        for each in taken:
            for name in each.methods:
                vars(each.layer).pop(name, None)


def replayable_weights(graph: Any, module: Any, inputs: list[Any], weights: list[int]) -> list[int] | None:
    """The inputs that stay where they are; None if the graph does anything that a replay would leave undone."""
    spaces = {getattr(node.target, "namespace", "aten") for node in module.graph.nodes}
    on_gpu = set(graph.device_types) == {"cuda"} and all(getattr(each, "is_cuda", False) for each in inputs)
    on_one = on_gpu and len({each.device for each in inputs}) == 1 and len(graph.device_idxs) == 1
    fit = on_one and spaces <= {"aten", "prims"} and set(graph.mutated_input_idxs) <= set(weights)
    return weights if fit else None
