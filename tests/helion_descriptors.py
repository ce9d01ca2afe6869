"""Helion kernels and configs for what only a CUDA card offers."""

from helion_lab import IMPORTS
from kernelopt.jobs import kinds
from kernelopt.jobs.records import Edit
from kernelopt.source.module import Module
from kernelopt.source.pinning import Pin, pinned
from support import changed

HOST = {"block_sizes": [16, 32], "indexing": "tensor_descriptor", "host_tensor_descriptors": True}
X = {"x": "(torch.float32, 32, 64)"}
STORE = "        out[rows, columns] = x[rows, columns] * 2\n"
DOUBLE = f"""\
{IMPORTS}@helion.kernel(static_shapes=False)
def double(x):
    out = torch.empty_like(x)
    for rows, columns in hl.tile(x.size()):
{STORE}    return out


def get_inputs():
    return [torch.randn(32, 64)]
"""
STATIC = changed(DOUBLE, "static_shapes=False", "static_shapes=True")
SECOND_LOOP = """\
    for rows, columns in hl.tile(x.size()):
        last[rows, columns] = out[rows, columns] + 1
    return last
"""


def configured(text, **config):
    return changed(text, "helion.kernel(", f"helion.kernel(config=helion.Config(**{HOST | config}), ")


def with_pin(text, **config):
    return pinned(Module(text), Pin("double", HOST | config, (9, 0), X)).text


def launch_of(bench, text):
    (launch,) = bench.worker.run(kinds.ProfileEdit(bench.target.subject, Edit(bench.target.stitch(text)))).launches
    return launch


def has_host_descriptors(launch):
    return "_helion_tensor_descriptor(x" in launch.helion.triton


def two_loops(pipeline):
    """The second reads what the first wrote. With no pipeline, the source has a barrier."""
    text = changed(STATIC, "    out = ", "    last = torch.empty_like(x)\n    out = ")
    text = changed(text, "    return out\n", SECOND_LOOP if pipeline else f"    hl.barrier()\n{SECOND_LOOP}")
    chosen = {"cross_loop_pipeline": pipeline} if pipeline else {}
    return configured(text, block_sizes=[16, 32] * 2, pid_type="persistent_blocked", **chosen)
