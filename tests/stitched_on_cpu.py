"""Runs Inductor's CUDA code for data/two_layers.py on the CPU, with launchers in place of its kernels, against eager.

TRITON_INTERPRET=1 python tests/stitched_on_cpu.py WRAPPER LAUNCHERS STITCHES_AS_JSON
"""

import ast
import json
import runpy
import sys
import types
from pathlib import Path
from unittest import mock

import torch
from torch._C._dynamo import guards

from kernelopt.worker.model.runtime.stitching import entry_of, stitched

source, launchers = Path(sys.argv[1]).read_text(), runpy.run_path(sys.argv[2])
stitches = {int(place): call for place, call in json.loads(sys.argv[3]).items()}
scope = {
    "torch": torch,
    "extern_kernels": torch,
    "assert_size_stride": guards.assert_size_stride,
    "reinterpret_tensor": guards._reinterpret_tensor,
    "empty_strided_cuda": lambda *layout: torch.empty_strided(*layout[:2], dtype=layout[2]).fill_(torch.nan),
    "get_raw_stream": lambda _: None,
    "copy_if_misaligned": lambda tensor: tensor,
}
exec(ast.unparse(entry_of(ast.parse(source))), scope)
graph = types.SimpleNamespace(source_code=source)
call = stitched(graph, types.MethodType(scope["call"], graph), stitches, launchers)

example = runpy.run_path(str(Path(__file__).parent / "data/two_layers.py"))
model, (x,) = example["Model"](), example["get_inputs"]()
with torch.no_grad(), mock.patch("torch.cuda._DeviceGuard"), mock.patch("torch.cuda.set_device"):
    torch.testing.assert_close(call([*model.first.parameters(), x, *model.last.parameters()]), model(x))
