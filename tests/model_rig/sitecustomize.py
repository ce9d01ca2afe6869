"""With this folder on PYTHONPATH, a machine with no GPU takes models.

Dynamo and Inductor are real, and so are the kernels that Inductor writes, which run in Triton's interpreter. The card
and its clock are made up: a launch costs its bytes and its programs, so larger blocks are faster.
"""

import dataclasses
import importlib.abc
import importlib.machinery
import importlib.util
import math
import os
import re
import sys
import tempfile
import types

GB_PER_S, PROGRAM_MS, LIBRARY_MS, LOGARITHM_MS, TRANSPOSING_MS = 0.1, 0.05, 0.1, 1.0, 20.0
now_ms = 0.0
patches = {}


def after_import(name):
    return lambda patch: patches.setdefault(name, patch)


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name not in patches or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), patches[name](module))
        return spec


def spend(milliseconds):
    global now_ms
    now_ms += milliseconds


@after_import("kernelopt.worker.main")
def _(main):
    describe = main.describe
    main.describe = lambda: dataclasses.replace(describe(), gpu="cpu", arch=90, ncu=None)


@after_import("kernelopt.worker.judge.seat")
def _(seat):
    seat.has_gpu = lambda host: False


@after_import("kernelopt.worker.judge.profiling")
def _(profiling):
    profiling.copy_gb_per_s = lambda: GB_PER_S


@after_import("kernelopt.worker.adapters.roles")
def _(roles):
    roles.stand_in = lambda role, arch: None
    roles.surroundings = roles.contextlib.nullcontext


@after_import("kernelopt.worker.adapters.compiler")
def _(compiler):
    compiler.compile_launch = lambda *_: None
    compiler.facts = lambda _, limit: compiler.Binary("", 32, 0, 0, limit, 128, 4, 1)


@after_import("kernelopt.worker.timer")
def _(timer):
    def stamp():
        event = types.SimpleNamespace(at=now_ms)
        event.elapsed_time = lambda later: later.at - event.at
        return event

    def time_calls(call, repeats, head_start_ms, restore=lambda: None, apart=False):
        restore()
        start, output = now_ms, call()
        spend(0.001)
        return timer.Timing(now_ms - start, 0.001, output)

    timer.stamp, timer.time_calls = stamp, time_calls


@after_import("kernelopt.gates.performance")
def _(performance):
    performance.CLOCK_NOISE = math.inf  # the judge's own clock sees the interpreter


@after_import("triton.runtime.interpreter")
def _(interpreter):
    launch = interpreter.GridExecutor.__call__

    def timed(self, *args, **kwargs):
        spend(PROGRAM_MS * math.prod(self.grid) + sum(getattr(each, "nbytes", 0) for each in args) / GB_PER_S / 1e6)
        spend(LOGARITHM_MS * ("log1p" in self.fn.__code__.co_names))
        return launch(self, *args, **kwargs)

    interpreter.GridExecutor.__call__ = timed


@after_import("torch.utils._triton")
def _(module):
    module.has_triton, module.triton_hash_with_backend = lambda: True, lambda: "interpreter"


@after_import("torch._inductor.config")
def _(config):
    config.cpu_backend, config.compile_threads = "triton", 1


@after_import("torch._inductor.fx_passes.pad_mm")
def _(module):
    """RIG_PADDED_MS is what a padded matmul takes, against 1 for the plain one."""
    if padded_ms := os.environ.get("RIG_PADDED_MS"):
        module.check_device = module.is_mm_compute_bound = module.has_triton = lambda *_: True
        module.get_do_bench = lambda: lambda call: float(padded_ms) if "pad" in call.__name__ else 1.0


@after_import("torch._inductor.select_algorithm")
def _(module):
    class Timed(type(module.extern_kernels)):
        def __getattribute__(self, name):
            found = super().__getattribute__(name)
            if not callable(found) or name.startswith("_"):
                return found
            return lambda *args, **kwargs: (spend(cost(args[0])), found(*args, **kwargs))[1]

    def cost(tensor):
        return LIBRARY_MS + TRANSPOSING_MS * (tensor.ndim == 5 and tensor.is_contiguous())

    module.extern_kernels.__class__ = Timed


@after_import("torch._inductor.async_compile")
def _(module):
    module.AsyncCompile.triton = lambda self, name, source, device_str=None: Interpreted(name, source)


class Interpreted:
    """Stands where Inductor's autotuner would, with small blocks as its choice."""

    def __init__(self, name, source):
        import triton

        source = re.sub(r"@triton_heuristics\..*?\n\)\n|triton_helpers\.set_driver_to_cpu\(\)", "", source, flags=re.S)
        with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False) as file:
            file.write(source)
        spec = importlib.util.spec_from_file_location(name, file.name)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        self.kernel = getattr(module, name)
        self.blocks = {each: 16 if "_poi_" in name else 4 for each in self.kernel.arg_names if each.endswith("BLOCK")}
        self.launchers = [types.SimpleNamespace(config=triton.Config(self.blocks, num_warps=1, num_stages=1))]

    def run(self, *args, stream):
        given = dict(zip(self.kernel.arg_names, args, strict=False))
        axes = [axis for axis in "xyz" if f"{axis}numel" in given]
        self.kernel[tuple(-(-given[f"{a}numel"] // self.blocks[f"{a.upper()}BLOCK"]) for a in axes)](
            *args, **self.blocks
        )


os.environ["TRITON_INTERPRET"] = "1"
sys.meta_path.insert(0, Finder())
