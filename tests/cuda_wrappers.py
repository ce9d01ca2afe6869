"""Prints the code that Inductor generates for a model of one graph on an H100. Nothing runs, so it needs no GPU.

python tests/cuda_wrappers.py MODEL.py
"""

import contextlib
import re
import runpy
import sys
import types
from unittest import mock

import torch
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx

H100 = types.SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 << 30,
    L2_cache_size=50 << 20,
    shared_memory_per_multiprocessor=228 << 10,
)


class Generated(BaseException):
    pass


def stop(graph):
    raise Generated(graph.codegen()[0].value)


STAND_INS = {
    "torch.cuda.get_device_properties": lambda *_: H100,
    "torch.cuda.get_device_capability": lambda *_: (9, 0),
    "torch.cuda.current_device": lambda: 0,
    "torch._dynamo.device_interface.CudaInterface.get_device_properties": lambda *_: H100,
    "torch._dynamo.device_interface.CudaInterface.Worker.get_device_properties": lambda *_: H100,
    "torch._inductor.scheduler.has_triton": lambda: True,
    "torch.utils._triton.triton_hash_with_backend": lambda: "none",
    "torch._inductor.graph.GraphLowering.compile_to_module": stop,
}
if not torch.backends.cuda.is_built():  # such a build cannot trace the patterns
    STAND_INS["torch._inductor.fx_passes.joint_graph.lazy_init"] = lambda *_: None


def on_the_gpu(value):
    return torch.device("cuda:0") if isinstance(value, torch.device) and value.type == "meta" else value


def backend(traced, example):
    for node in traced.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), on_the_gpu)
    traced.recompile()
    with torch._guards.TracingContext.get().fake_mode:
        fakes = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda:0") for x in example]
    return compile_fx(traced, fakes)


def wrapper_of(path):
    found = runpy.run_path(path)
    with torch.device("meta"):
        model, inputs = found["Model"](*found.get("get_init_inputs", list)()).eval(), found["get_inputs"]()
    options = config.patch(
        compile_threads=1,
        fx_graph_cache=False,
        shape_padding=False,
        joint_graph_constant_folding=False,
        pattern_matcher=torch.backends.cuda.is_built(),
    )
    with contextlib.ExitStack() as stack, options, torch.no_grad():
        for name, value in STAND_INS.items():
            stack.enter_context(mock.patch(name, value))
        try:
            torch.compile(model, backend=backend, dynamic=False)(*inputs)
        except Generated as generated:
            return re.sub("# kernel path: .*\n", "", generated.args[0])
    raise RuntimeError("Inductor generated nothing")


if __name__ == "__main__":
    print(wrapper_of(sys.argv[1]))
