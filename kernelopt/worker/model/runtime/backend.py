"""Compiles with Inductor, under a plan's options."""

import contextlib
import importlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch

from kernelopt.worker.model.runtime.replay import replayable_weights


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


@contextlib.contextmanager
def padding(only: Collection[str] | None, padded: set[str] | None) -> Iterator[None]:
    """Inductor pads an unaligned matmul if one timing says so, which in a close case comes out either way.

    Here it pads `only` those, if they are given. The ones that it pads are added to `padded`.
    """
    pad_mm: Any = importlib.import_module("torch._inductor.fx_passes.pad_mm")
    timed, asked = pad_mm.get_cached_should_pad, set[str]()
    decide = timed if only is None else only.__contains__

    def noting(matmul: str) -> Any:
        asked.add(matmul)
        return decide(matmul)

    pad_mm.get_cached_should_pad = noting  # Dynamo lets one thread compile at a time
    try:
        yield
    finally:
        pad_mm.get_cached_should_pad = timed
    if padded is not None:
        padded.update(filter(decide, asked))


def backend_for(
    options: Mapping[str, Any], on_graph: Callable[[Any, Any, list[int] | None], None], padded: set[str] | None = None
) -> Any:
    """Inductor, with a look at each graph that it makes, at Dynamo's, and at its replayable weights.

    The matmuls that it pads are added to `padded`.
    """
    from torch._functorch import config
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    inductors = {name: value for name, value in options.items() if name not in ("channels_last_3d", "padded")}

    def backend(traced: Any, example: Any) -> Any:
        def inner(module: Any, inputs: Any, **keywords: Any) -> Any:
            if options.get("channels_last_3d") and not any(map(may_read_strides, module.graph.nodes)):
                put_channels_last(module)
            graph = compile_fx_inner(module, inputs, **keywords)
            if hasattr(graph, "source_code"):
                weights = list(keywords.get("static_input_idxs", ()))
                on_graph(graph, traced, replayable_weights(graph, module, inputs, weights))
            return graph

        # A hit in that cache would pass `inner` by.
        with config.patch(enable_autograd_cache=False), padding(options.get("padded"), padded):
            return compile_fx(traced, example, inner_compile=inner, config_patches=inductors)

    return backend
