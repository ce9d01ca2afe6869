"""Puts an export's regions and plan into a compiled model. Each export holds a copy, so this needs only torch."""

import ast
import contextlib
import dataclasses
import functools
import hashlib
import importlib
import inspect
import re
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

# What follows is the same in every export.


def signature_of(value: Any) -> list[str]:
    """The shapes, types and strides of a call's arguments, whether they come by place or by name."""
    if isinstance(value, torch.Tensor):
        return [f"{str(value.dtype)[6:]}{list(value.shape)}, strides {value.stride()}"]
    if dataclasses.is_dataclass(value):
        value = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    if isinstance(value, list | tuple | Mapping):
        return sorted(
            each for item in (value.values() if isinstance(value, Mapping) else value) for each in signature_of(item)
        )
    return []


def entry_of(tree: ast.Module) -> ast.FunctionDef:
    """Inductor's function that makes all launches and library calls of one graph."""
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "call")


def kernels_of(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(_, "triton"), [_, ast.Constant(str(text)), *_])):
                yield name, text


def key_of(source: str) -> str:
    """A hash of the generated code, without its comments, paths and the number of the GPU."""
    tree = ast.parse(source)
    calls = re.sub(r"(stream|_DeviceGuard\(|set_device\(|stream\(|index=)\d+", r"\1", ast.unparse(entry_of(tree)))
    bodies = [
        ast.unparse(part)
        for _, text in kernels_of(tree)
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef)
        for part in (node.args, *node.body)
    ]
    return hashlib.sha256("\n".join([calls, *bodies]).encode()).hexdigest()[:16]


def _with_stitches(body: list[ast.stmt], stitches: Mapping[int, str], places: Iterator[int]) -> Iterator[ast.stmt]:
    postponed: list[ast.stmt] | None = None  # a run of kernels becomes one call, which needs all of their buffers
    for statement in body:
        if isinstance(statement, ast.With):
            statement.body = list(_with_stitches(statement.body, stitches, places))
            yield statement
        elif (call := stitches.get(next(places))) == "":
            postponed = postponed or []
        elif call:
            yield from (*ast.parse(call).body, *(postponed or []))
            postponed = None
        elif postponed is not None and isinstance(statement, ast.Delete):
            postponed.append(statement)
        else:
            yield statement


def generated_call(call: Any) -> Any:
    """Without the function that Inductor may have put around it, to align its inputs."""
    while call.__name__ != "call":
        call = inspect.getclosurevars(call).nonlocals["model"]
    return call


def stitched(graph: Any, call: Any, stitches: Mapping[int, str], names: Mapping[str, Any]) -> Any:
    """A copy of a graph's `call`. Inductor's own module may serve other models too, so it stays as it is."""
    from torch._inductor.utils import align_inputs_from_check_idxs

    original, function = generated_call(call), entry_of(ast.parse(graph.source_code))
    function.body = list(_with_stitches(function.body, stitches, iter(range(len(graph.source_code)))))
    scope = original.__globals__ | dict(names)
    exec(compile(ast.unparse(function), "<stitched by KernelOPT>", "exec"), scope)
    new = types.MethodType(scope["call"], original.__self__) if inspect.ismethod(original) else scope["call"]
    return (
        new if call is original else align_inputs_from_check_idxs(new, graph.inputs_to_check, graph.mutated_input_idxs)
    )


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


def may_read_strides(node: Any) -> bool:
    """As do a branch of torch.cond, which is compiled for the strides that it saw, and a user's own Triton kernel."""
    is_operator = node.op == "call_function" and any(each in str(node.target) for each in ("as_strided", "resize"))
    return is_operator or isinstance(node.target, torch._ops.HigherOrderOperator)


def put_channels_last(module: Any) -> None:
    """Gives 3D convolutions the layout that Inductor gives only to 2D ones. cuDNN then need not transpose their
    tensors, which the kernels before and after do in passing. The graph's results keep their strides."""
    graph, aten, forced = module.graph, torch.ops.aten, torch.ops.prims.inductor_force_stride_order.default
    for node in graph.find_nodes(op="call_function", target=aten.convolution.default):
        *given, made = (each.meta["val"] for each in (*node.args[:2], node))
        sizes = {type(size) for each in (*given, made) for size in each.shape}
        if made.ndim != 5 or sizes != {int} or not made.is_contiguous():
            continue
        for place, tensor in enumerate(given):
            wanted = torch.empty_like(tensor, memory_format=torch.channels_last_3d)
            with graph.inserting_before(node):
                node.update_arg(place, graph.call_function(forced, (node.args[place], wanted.stride())))
            node.args[place].meta.update(node.meta, val=wanted)
        with graph.inserting_after(node):
            result = graph.call_function(aten.clone.default, (), {"memory_format": torch.contiguous_format})
        node.replace_all_uses_with(result, propagate_meta=True)
        result.args = (node,)
    module.recompile()


def backend_for(options: Mapping[str, Any], on_graph: Callable[[Any, Any, list[int] | None], None]) -> Any:
    """Inductor, with a look at each graph that it makes, at Dynamo's, and at its replayable weights."""
    from torch._functorch import config
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    inductors = {name: value for name, value in options.items() if name != "channels_last_3d"}

    def backend(traced: Any, example: Any) -> Any:
        def inner(module: Any, inputs: Any, **keywords: Any) -> Any:
            if options.get("channels_last_3d") and not any(map(may_read_strides, module.graph.nodes)):
                put_channels_last(module)
            graph = compile_fx_inner(module, inputs, **keywords)
            if hasattr(graph, "source_code"):
                weights = list(keywords.get("static_input_idxs", ()))
                on_graph(graph, traced, replayable_weights(graph, module, inputs, weights))
            return graph

        with config.patch(enable_autograd_cache=False):  # a hit would pass `inner` by
            return compile_fx(traced, example, inner_compile=inner, config_patches=inductors)

    return backend


def install(
    graph: Any, call: Any, weights: list[int] | None, plan: Mapping[str, Any], scope: Mapping[str, Any]
) -> None:
    if stitches := plan["stitches"][key_of(graph.source_code)]:
        launchers = {each.partition("(")[0] for each in stitches.values() if each}
        call = stitched(graph, call, stitches, {name: scope[name] for name in launchers})
    graph.current_callable = Replayed(call, weights) if plan["cuda_graphs"] and weights is not None else call


@functools.cache
def _machine(device: torch.device) -> dict[str, str]:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {"GPU": card, "torch": str(torch.__version__), "Triton": importlib.import_module("triton").__version__}


class Planned:
    """Serves all models of one export, since Dynamo compiles a function only eight times, whatever the backend."""

    def __init__(self, plan: Mapping[str, Any], scope: Mapping[str, Any]) -> None:
        self.plan, self.scope, self._thread = plan, scope, threading.local()
        self.backend = backend_for(plan["options"], self._on_graph)

    def run(self, compiled: Any, args: Any, kwargs: Any) -> tuple[Any, set[bool]]:
        """The result, and of the graphs that ran, whether they are the plan's."""
        self._thread.fits = fits = set[bool]()
        return compiled(*args, **kwargs), fits

    def _on_graph(self, graph: Any, _traced: Any, weights: list[int] | None) -> None:
        if fits := key_of(graph.source_code) in self.plan["stitches"]:
            install(graph, graph.current_callable, weights, self.plan, self.scope)
        call = graph.current_callable

        def noted(inputs: list[Any]) -> Any:
            vars(self._thread).get("fits", set()).add(fits)
            return call(inputs)

        graph.current_callable = noted


class Optimized(torch.nn.Module):
    """`fallback` says why a call has gone to plain torch.compile, if one has."""

    def __init__(self, model: torch.nn.Module, planned: Planned) -> None:
        super().__init__()
        self.model, self.training, self._planned = model, model.training, planned
        self._calls: dict[bool, Any] = {}  # by whether the plan is followed
        self._stale: dict[tuple[Any, ...], str | None] = {}  # by a call's scalars, on which the code may depend
        self._layers = recurrent_layers(model) if planned.plan["cuda_graphs"] else []
        self.fallback: str | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__"):
                raise
            return getattr(super().__getattr__("model"), name)

    def __reduce__(self) -> Any:
        return self._planned.scope["optimize"], (self.model,)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        scalars = tuple(each for each in given if isinstance(each, int | float | str))
        obstacle = self._obstacle(given) or self._known_stale(scalars)
        if (planned := obstacle is None) not in self._calls:
            how: Any = {"backend": self._planned.backend, "dynamic": False} if planned else {}
            self._calls[planned] = torch.compile(self.model, **how)
        if planned:
            with replaying(self._layers):
                result, fits = self._planned.run(self._calls[True], args, kwargs)
            if False in fits:
                obstacle = self._stale[scalars] = "Inductor generates other code for this model than it was made for"
            elif not fits and self._planned.plan["stitches"]:
                obstacle = "Dynamo has left the model to eager PyTorch"
            elif len(self._stale) < 64:
                self._stale[scalars] = None
        else:
            result = self._calls[False](*args, **kwargs)
        if obstacle and not self.fallback:
            self.fallback = obstacle
            warnings.warn(f"KernelOPT falls back to plain torch.compile: {obstacle}", stacklevel=4)
        return result

    def _known_stale(self, scalars: tuple[Any, ...]) -> str | None:
        """Each try of new scalars may cost a compilation, so the second miss is the last."""
        if scalars in self._stale:
            return self._stale[scalars]
        misses = [reason for reason in self._stale.values() if reason]
        return misses[0] if len(misses) >= 2 else None

    def _obstacle(self, given: tuple[Any, ...]) -> str | None:
        if self.model.training:
            return "the model is in training mode"
        if (signature := signature_of(given)) != self._planned.plan["inputs"]:
            return f"it was made for inputs of {self._planned.plan['inputs']}, and got {signature}"
        tensors = [each for each in given if isinstance(each, torch.Tensor)] or list(self.model.parameters())
        if torch.is_grad_enabled() and any(each.requires_grad for each in (*tensors, *self.model.parameters())):
            return "gradients are on; call it under torch.no_grad()"
        device = next((each.device for each in tensors if each.is_cuda), tensors[0].device if tensors else None)
        for name, found in _machine(device).items() if device else ():
            if found != (wanted := self._planned.plan["made_for"][name]):
                return f"it was made for {name} {wanted}, and this is {found}"
        return None
