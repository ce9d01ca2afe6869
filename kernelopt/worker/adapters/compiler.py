"""Compiles a launch without making it, in this process or another, and reads the result.

Another process's work reaches the one that launches through Triton's own cache on disk.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from kernelopt.jobs.records import Binary
from kernelopt.jobs.wire import digest
from kernelopt.worker.adapters import ir
from kernelopt.worker.adapters.helion import generated
from kernelopt.worker.tensors import dtype_name, dtype_named

POINTER_ALIGNMENT = 16  # all that Triton's specialization asks of a tensor, beside its dtype
LOAD = re.compile(r"\bld\.global\S*?(?:\.v(\d))?\.[busf](\d+)\s")
ASYNC_LOAD = re.compile(r"\bcp\.async\.c[ag]\.shared\.global[^;]*?\], (0x[0-9a-f]+|\d+)\b")
PASS_ERROR = re.compile(r"^.*(?:error:|ERROR:|Unsupported ).*", re.MULTILINE)
DEBUG_INFO = re.compile(r"//.*|^\s*\.(?:loc|file)\b.*|^\$L__(?:tmp|func)\w+:", re.MULTILINE)


def _find(module: str, name: str) -> Any:
    found = getattr(sys.modules.get(module), name, None)
    while found is not None and not isinstance(found, JITFunction):
        found = getattr(found, "fn", None)
    return found


def _describe(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, torch.Tensor):
        return {"tensor": dtype_name(value.dtype), "aligned": value.data_ptr() % POINTER_ALIGNMENT == 0}
    if type(value) is TensorDescriptor and isinstance(value.base, torch.Tensor):
        # Its shape, strides and padding reach the kernel as it is launched.
        return {"descriptor": dtype_name(value.base.dtype), "block": _describe(tuple(value.block_shape))}
    if isinstance(value, tl.constexpr):
        return {"constexpr": _describe(value.value)}
    if type(value) is tl.dtype:
        return {"dtype": value.name}
    if type(value) is tuple:
        return [_describe(item) for item in value]
    raise TypeError


def _rebuild(value: Any) -> Any:
    match value:
        case {"tensor": dtype, "aligned": aligned}:
            return torch.empty(2, dtype=dtype_named(dtype))[0 if aligned else 1 :]
        case {"descriptor": dtype, "block": block}:
            base, strides = torch.empty(1, dtype=dtype_named(dtype)), [POINTER_ALIGNMENT] * (len(block) - 1) + [1]
            return TensorDescriptor(base, [1] * len(block), strides, list(_rebuild(block)))
        case {"constexpr": inner}:
            return tl.constexpr(_rebuild(inner))
        case {"dtype": name}:
            return tl.dtype(name)
        case list():
            return tuple(map(_rebuild, value))
    return value


def order(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The launch as JSON, or None if it cannot be told to another process."""
    module, name = function.fn.__module__, function.fn.__name__
    if _find(module, name) is function:
        with contextlib.suppress(TypeError):
            keywords = {key: _describe(value) for key, value in kwargs.items()}
            file = function.fn.__code__.co_filename
            place = {"module": module} | ({"generated": file} if generated.origin(file) else {})
            return place | {"name": name, "args": _describe(args), "kwargs": keywords}
    return None


def fulfil(order: dict[str, Any]) -> Any:
    if "generated" in order:
        generated.load(Path(order["generated"]))
    __import__(order["module"])
    kwargs = {key: _rebuild(value) for key, value in order["kwargs"].items()}
    compiled = compile_launch(_find(order["module"], order["name"]), _rebuild(order["args"]), kwargs)
    # Triton 3.6 builds a C launcher for each signature. That takes longer than the kernel, and is cached too.
    with contextlib.suppress(Exception):
        triton.runtime.driver.active.launcher_cls(compiled.src, compiled.metadata)
    return compiled


def compile_launch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A pass that fails says why only on standard error."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            return function.run(*args, grid=(1,), warmup=True, **kwargs)
        except RuntimeError as error:
            log.seek(0)
            cause = PASS_ERROR.search(log.read(1 << 20).decode(errors="replace"))
            if cause is None:
                raise
            raise RuntimeError(f"{function.fn.__name__} does not compile: {cause[0]} ({error})") from None
        finally:
            os.dup2(usual, 2)
            os.close(usual)


def facts(compiled: Any, shared_limit: int) -> Binary:
    ptx = compiled.asm["ptx"].partition(".section\t.debug")[0]
    usage = _resource_usage(compiled.asm["cubin"])
    widths = [int(lanes or 1) * int(bits) for lanes, bits in LOAD.findall(ptx)]
    widths += [8 * int(size, 0) for size in ASYNC_LOAD.findall(ptx)] + [128] * ("cp.async.bulk" in ptx)
    ttir = compiled.asm["ttir"]
    return Binary(
        digest=digest(" ".join(DEBUG_INFO.sub("", ptx).split()).encode()),
        registers=usage["REG"],
        spill_bytes=usage["STACK"],
        shared_bytes=compiled.metadata.shared,
        shared_limit=shared_limit,
        load_bits=_main_width(widths),
        num_warps=compiled.metadata.num_warps,
        num_stages=compiled.metadata.num_stages,
        dots=tuple(sorted(ir.dots(ttir))),
        rounding_dots=tuple(sorted(ir.rounding_dots(ttir))),
        half_accumulators=tuple(sorted(ir.half_accumulators(ttir))),
        indirect=ir.is_indirect(ttir),
        wide_offsets=ir.has_wide_offsets(ttir),
        atomics=ir.has_atomics(ttir),
    )


def _main_width(widths: list[int]) -> int:
    """The widest kind of load that brings in a fair share of the data, so not that of one index beside a block."""
    volumes = {width: width * widths.count(width) for width in widths}
    return max((width for width, volume in volumes.items() if 2 * volume >= max(volumes.values())), default=0)


def _resource_usage(cubin: bytes) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: max(map(int, re.findall(rf"\b{name}:(\d+)", report))) for name in ("REG", "STACK")}
