"""Mends Triton's interpreter where it differs from the compiler, and makes it check bounds.

As shipped it computes on the bit patterns of bfloat16, misrounds casts, has no libdevice, passes float arguments as
Python floats, and lets a stray store corrupt the heap.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter as stock

from kernelopt.worker.tensors import leaves

# The types that numpy lacks, which the interpreter keeps as bit patterns.
EMULATED = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
STEPS_PER_PROGRAM = 4
SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor fmod "
    "hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc isnan isinf"
)
LIBDEVICE: dict[str, Callable[..., torch.Tensor]] = {name: getattr(torch, name) for name in SAME_NAME.split()} | {
    "abs": torch.abs,
    "fast_expf": torch.exp,
    "fast_logf": torch.log,
    "fast_dividef": torch.div,
    "div_rn": torch.div,
    "sqrt_rn": torch.sqrt,
    "rint": torch.round,
    "nearbyint": torch.round,
}

_steps_left = math.inf
_storages: list[tuple[int, int]] = []


class TooLarge(Exception):
    """The call would take the interpreter too long."""


def limit_steps(limit: int | None) -> None:
    """A step is a load or a store: a measure of time that is the same on every machine."""
    global _steps_left
    _steps_left = limit or math.inf


def require_affordable(grid: tuple[int, ...]) -> None:
    if math.prod(grid) * STEPS_PER_PROGRAM > _steps_left:
        raise TooLarge


def _note_bounds(arguments: Any) -> None:
    values = (getattr(leaf, "base", leaf) for _, leaf in leaves(arguments))  # a descriptor's or a wrapper's tensor
    storages = [value.untyped_storage() for value in values if isinstance(value, torch.Tensor)]
    _storages[:] = [(storage.data_ptr(), storage.data_ptr() + storage.nbytes()) for storage in storages]


def _check_access(verb: str, pointers: Any, mask: Any) -> None:
    global _steps_left
    _steps_left -= 1
    if _steps_left < 0:
        raise TooLarge
    addresses = pointers.data if mask is None else pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
    width = max(1, pointers.get_element_ty().primitive_bitwidth // 8)
    inside = np.zeros(addresses.shape, dtype=bool)
    for start, stop in _storages:
        inside |= (addresses >= start) & (addresses + width <= stop)
    if not inside.all():
        raise IndexError(f"a {verb} out of bounds, of {inside.size - inside.sum()} elements")


def _is_emulated(value: Any) -> bool:
    return isinstance(value, stock.TensorHandle) and value.dtype.scalar.name in EMULATED


def _widen(value: Any) -> Any:
    if not _is_emulated(value):
        return value
    bits = torch.from_numpy(np.array(value.data).view(f"int{value.data.itemsize * 8}"))
    return stock.TensorHandle(bits.view(EMULATED[value.dtype.scalar.name]).float().numpy(), tl.float32)


def _convert(data: Any, dtype: Any) -> Any:
    if dtype.name not in EMULATED:
        return stock.TensorHandle(np.asarray(data).astype(stock._get_np_dtype(dtype)), dtype)
    narrow, values = EMULATED[dtype.name], torch.from_numpy(np.array(data, dtype=np.float64))
    if narrow.itemsize == 1:  # the GPU saturates on the way to fp8
        values = values.clamp(torch.finfo(narrow).min, torch.finfo(narrow).max)
    bits = values.to(narrow).view(torch.int16 if narrow.itemsize == 2 else torch.int8)
    return stock.TensorHandle(bits.numpy().view(f"uint{narrow.itemsize * 8}"), dtype)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _in_float32(original: Callable[..., Any], builder: Any, *operands: Any) -> Any:
    """An operation on emulated types: exact on the way up, and rounded once on the way down."""
    narrow = [operand.dtype.scalar for operand in operands if _is_emulated(operand)]
    result = original(builder, *map(_widen, operands))
    return _convert(result.data, narrow[0]) if narrow and result.data.dtype != np.bool_ else result


def _cast(original: Callable[..., Any], builder: Any, source: Any, to: Any, *rounding: Any) -> Any:
    toward_zero = stock._ir.ROUNDING_MODE.RTZ in rounding
    if toward_zero or not (_is_emulated(source) or to.scalar.name in EMULATED):
        return original(builder, source, to, *rounding)
    return _convert(_widen(source).data, to.scalar)


def _reduce(original: Callable[..., Any], operation: Any, inputs: Any) -> Any:
    tensors = inputs if isinstance(inputs, tuple) else (inputs,)
    if len(tensors) != 1 or not _is_emulated(tensors[0].handle):
        return original(operation, inputs)
    result = original(operation, tensors[0].to(tl.float32))
    return (result[0] if isinstance(result, list | tuple) else result).to(tensors[0].dtype)


def _scalar(original: Callable[..., Any], value: Any) -> Any:
    return tl.tensor(_convert([value], tl.float32), tl.float32) if isinstance(value, float) else original(value)


def _checked(verb: str, mask_at: int | None, pointers_at: int = 0) -> Callable[..., Any]:
    def access(original: Callable[..., Any], builder: Any, *operands: Any, **keywords: Any) -> Any:
        _check_access(verb, operands[pointers_at], None if mask_at is None else operands[mask_at])
        if verb == "atomic update" and any(map(_is_emulated, operands)):
            raise NotImplementedError("the interpreter has no atomics on bfloat16")
        return original(builder, *operands, **keywords)

    return access


def _libdevice(name: str, *operands: Any) -> Any:
    if name not in LIBDEVICE:
        raise NotImplementedError(f"the interpreter has no libdevice.{name}")
    tensors = [stock.interpreter_semantic.to_tensor(operand) for operand in operands]
    result = LIBDEVICE[name](*(torch.from_numpy(np.array(_widen(t.handle).data, dtype=np.float64)) for t in tensors))
    dtype = tl.int1 if result.dtype == torch.bool else tensors[0].dtype
    shaped = max(tensors, key=lambda tensor: tensor.handle.data.size)
    return tl.tensor(_convert(result.numpy(), dtype), tl.block_type(dtype, shaped.shape) if shaped.shape else dtype)


def _patch_once(original: Callable[..., Any], function: Any) -> Any:
    """Each call of a @triton.jit helper patches the language again, which takes most of a kernel's time."""
    modules = frozenset(id(value) for value in function.__globals__.values() if value is tl or value is tl.core)
    if modules and modules <= _patched:
        return stock._LangPatchScope()
    _patched.update(modules)
    return original(function)


_patched: set[int] = set()


def _execute(original: Callable[..., Any], executor: Any, *args: Any, **kwargs: Any) -> Any:
    _patched.clear()
    _note_bounds([args, kwargs])
    with np.errstate(all="ignore"), torch._C.DisableTorchFunction():
        return original(executor, *args, **kwargs)


@functools.cache
def mend() -> None:
    builder = stock.InterpreterBuilder
    for name in ("binary_op", "unary_op", "ternary_op", "create_fma"):
        _wrap(builder, name, _in_float32)
    for name in ("cast_impl", "create_fp_to_fp"):
        _wrap(builder, name, _cast)
    _wrap(builder, "create_dot", lambda original, self, *operands: original(self, *map(_widen, operands)))
    builder.get_bf16 = lambda self, value: _convert([value], tl.bfloat16)
    _wrap(builder, "create_masked_load", _checked("load", mask_at=1))
    _wrap(builder, "create_masked_store", _checked("store", mask_at=2))
    _wrap(builder, "create_atomic_rmw", _checked("atomic update", mask_at=3, pointers_at=1))
    _wrap(builder, "create_atomic_cas", _checked("atomic update", mask_at=None))
    _wrap(stock.ReduceScanOpInterface, "apply", _reduce)
    _wrap(stock, "_implicit_cvt", _scalar)
    _wrap(stock, "_patch_lang", _patch_once)
    _wrap(stock.GridExecutor, "__call__", _execute)
    for library in (libdevice, cuda_libdevice):
        for name, member in list(vars(library).items()):
            if getattr(member, "__module__", None) == library.__name__:
                setattr(library, name, functools.partial(_libdevice, name))
