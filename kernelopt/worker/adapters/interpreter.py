"""Mends Triton's interpreter where it differs from the compiler, and makes it check bounds.

As shipped it computes on the bit patterns of bfloat16, misrounds casts, has no libdevice, passes float arguments as
Python floats, reads `a and b` as `b`, and lets a stray store corrupt the heap.
"""

import ast
import dataclasses
import functools
import gc
import math
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import cuda, libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter as stock

from kernelopt.worker.adapters import combining
from kernelopt.worker.adapters.libdevice import FUNCTIONS
from kernelopt.worker.guards import OutOfBounds
from kernelopt.worker.tensors import leaves

# The types that numpy lacks, which the interpreter keeps as bit patterns.
EMULATED = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
STEPS_PER_PROGRAM = 4
# PTX that waits for accesses in flight, of which the interpreter has none, and hands its operand back.
ONLY_WAITS = re.compile(r"(?:(?:fence\.|cp\.async\.bulk\.wait_group)[^;]*; *)+mov\.u32 \$0, \$1;")

_steps_left = _steps_at_launch = math.inf
spans: dict[tuple[int, int], str] = {}  # each span of addresses, to the name of the argument that has it


class TooLarge(Exception):
    """The call would take the interpreter too long."""


def limit_steps(limit: int | None) -> None:
    """A step is a load or a store: a measure of time that is the same on every machine."""
    global _steps_left
    _steps_left = limit or math.inf


def require_affordable(grid: tuple[int, ...]) -> None:
    if math.prod(grid) * STEPS_PER_PROGRAM > _steps_left:
        raise TooLarge


def _begin_program(original: Callable[..., Any], builder: Any, *index: int) -> None:
    """Gives up as soon as the first program shows that all of them will cost too much."""
    global _steps_at_launch
    (x, y, z), (_, rows, columns) = index, builder.grid_dim
    done = (x * rows + y) * columns + z
    if done == 0:
        _steps_at_launch = _steps_left
    elif done == 1 and (_steps_at_launch - _steps_left) * math.prod(builder.grid_dim) > _steps_at_launch:
        raise TooLarge
    original(builder, *index)


def _note_bounds(arguments: dict[str, Any]) -> None:
    for name, leaf in leaves(arguments):
        tensor = leaf if issubclass(type(leaf), torch.Tensor) else getattr(leaf, "base", None)  # as of a descriptor
        if isinstance(tensor, torch.Tensor):
            storage = tensor.untyped_storage()
            spans.setdefault((storage.data_ptr(), storage.data_ptr() + storage.nbytes()), name)


def _pointer_from_integer(original: Callable[..., Any], *operands: Any) -> Any:
    """A kernel that is given a table of addresses may reach any tensor."""
    if (0, 0) not in spans:
        spans[0, 0] = "null"
        tensors = [each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter)]
        _note_bounds({"a tensor": [each for each in tensors if each.layout == torch.strided and not each.is_meta]})
    return original(*operands)


def _check_access(verb: str, pointers: Any, mask: Any) -> None:
    global _steps_left
    _steps_left -= 1
    if _steps_left < 0:
        raise TooLarge
    addresses = pointers.data if mask is None else pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
    width = max(1, pointers.get_element_ty().primitive_bitwidth // 8)
    inside = np.zeros(addresses.shape, dtype=bool)
    for start, stop in spans:
        inside |= (addresses >= start) & (addresses + width <= stop)
    if not inside.all():
        stray = int(addresses[~inside].flat[0])
        start, stop = min(spans, key=lambda span: max(span[0] - stray, stray - span[1]), default=(0, 0))
        place = f"element {(stray - start) // width} of {spans.get((start, stop), 'nothing')}"
        raise OutOfBounds(f"{verb} out of bounds, at {place}, which has {(stop - start) // width}")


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


def _typed_truth(original: Callable[..., Any], *operands: Any) -> Any:
    """A comparison is labelled with its operands' type, so a scalar one would spread to a mask of numbers."""
    result = original(*operands)
    return stock.TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result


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
    if type(value) is int and 2**31 <= value < 2**32:  # it would be held in 32 bits
        return tl.tensor(_convert([value], tl.int64), tl.int64)
    return tl.tensor(_convert([value], tl.float32), tl.float32) if isinstance(value, float) else original(value)


def _checked(verb: str, mask_at: int | None, pointers_at: int = 0) -> Callable[..., Any]:
    def access(original: Callable[..., Any], builder: Any, *operands: Any, **keywords: Any) -> Any:
        _check_access(verb, operands[pointers_at], None if mask_at is None else operands[mask_at])
        return original(builder, *operands, **keywords)

    return access


def _atomic(original: Callable[..., Any], builder: Any, kind: Any, pointers: Any, values: Any, *rest: Any) -> Any:
    """On an emulated type: one element after another, since several may have one address."""
    if not _is_emulated(values):
        return original(builder, kind, pointers, values, *rest)
    if kind != stock._ir.ATOMIC_OP.FADD:
        raise NotImplementedError("the interpreter has no such atomic on this type")
    dtype, one, before = values.dtype.scalar, np.ones(1, dtype=bool), np.zeros_like(values.data)
    for index in np.flatnonzero(np.broadcast_to(rest[0].data, values.data.shape)):
        address, added = pointers.data.flat[index : index + 1], values.data.flat[index : index + 1]
        old = before.flat[index : index + 1] = stock._interpreter.load(address, one, added, added.dtype)
        total = sum(_widen(stock.TensorHandle(bits, dtype)).data for bits in (old, added))
        stock._interpreter.store(address, _convert(total, dtype).data, one)
    return stock.TensorHandle(before, dtype)


def _atomic_by_descriptor(builder: Any, kind: Any, descriptor: Any, values: Any, offsets: Any) -> Any:
    dtype, name = values.dtype.scalar, kind.name
    if dtype.is_floating() and name != "ADD":
        raise NotImplementedError("the interpreter has no such atomic on this type")
    prefix = "F" if dtype.is_floating() else "U" if dtype.is_int_unsigned() and name in ("MIN", "MAX") else ""
    operation, (pointers, mask) = getattr(stock._ir.ATOMIC_OP, prefix + name), descriptor.materialize_pointers(offsets)
    return builder.create_atomic_rmw(operation, pointers, values, mask, stock._ir.MEM_SEMANTIC.RELAXED, None)


def _assembly(original: Callable[..., Any], builder: Any, text: str, constraints: str, values: Any, *rest: Any) -> Any:
    if not ONLY_WAITS.fullmatch(text):
        return original(builder, text, constraints, values, *rest)
    return SimpleNamespace(get_result=values.__getitem__)


class _Rewriter(ast.NodeTransformer):
    """A pass of its own, since Triton 3.6's does not look into assignments."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        """`a and b` becomes `_kernelopt_logic("And", lambda: a, lambda: b)`."""
        self.generic_visit(node)
        thunks = [ast.Lambda(ast.arguments([], [], None, [], [], None, []), value) for value in node.values]
        call = ast.Call(ast.Name("_kernelopt_logic", ast.Load()), [ast.Constant(type(node.op).__name__), *thunks], [])
        return ast.copy_location(call, node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        for name in ["_kernelopt_turns", *["_kernelopt_counters"] * _needs_tensors(node)]:
            node.iter = ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [node.iter], []), node.iter)
        return node


def _needs_tensors(loop: ast.For) -> bool:
    """The compiler's counter is a tensor. A Python integer is faster, and will do unless a method of it is called."""
    if not isinstance(loop.target, ast.Name) or "static_range" in ast.unparse(loop.iter):
        return False
    counters = {loop.target.id}

    def counts(value: ast.expr) -> bool:
        if isinstance(value, ast.BinOp):
            return counts(value.left) or counts(value.right)
        return isinstance(value, ast.Name) and value.id in counters

    for each in ast.walk(loop):
        if isinstance(each, ast.Assign) and counts(each.value):
            counters.update(target.id for target in each.targets if isinstance(target, ast.Name))
    return any(isinstance(each, ast.Attribute) and counts(each.value) for each in ast.walk(loop))


def turns(of_loop: Any) -> Any:
    """All of them, except while sampling."""
    return of_loop


def _logic(operator: str, *thunks: Callable[[], Any]) -> Any:
    """As the compiler has it: a constant may cut the rest short, and tensors combine element by element."""
    tensors, value = [], None
    for thunk in thunks:
        if isinstance(value := thunk(), tl.tensor):
            tensors.append(value)
        elif bool(value) == (operator == "Or"):
            return value
    combine = getattr(stock.interpreter_semantic, f"logical_{operator.lower()}")
    return functools.reduce(combine, tensors) if tensors else value


def _libdevice(name: str, *operands: Any) -> Any:
    if name not in FUNCTIONS:
        raise NotImplementedError(f"the interpreter has no libdevice.{name}")
    tensors = [stock.interpreter_semantic.to_tensor(operand) for operand in operands]
    result = FUNCTIONS[name](*(torch.from_numpy(np.array(_widen(t.handle).data, dtype=np.float64)) for t in tensors))
    dtype = {torch.bool: tl.int1, torch.int32: tl.int32, torch.int64: tl.int64}.get(result.dtype, tensors[0].dtype)
    shaped = max(tensors, key=lambda tensor: tensor.handle.data.size)
    return tl.tensor(_convert(result.numpy(), dtype), tl.block_type(dtype, shaped.shape) if shaped.shape else dtype)


def _patch_once(original: Callable[..., Any], function: Any) -> Any:
    """Each call of a @triton.jit helper patches the language again, which takes most of a kernel's time."""
    space = function.__globals__
    if not space["__name__"].startswith("triton."):  # patching the language does not reach what was imported from it
        space.update({key: _patched_call(name) for key, value in space.items() if (name := _BUILTINS.get(id(value)))})
    modules = frozenset(id(value) for value in space.values() if value is tl or value is tl.core)
    if not modules:  # the compiler needs no import of the language, and this file has one
        function, modules = _patch_once, frozenset([id(tl)])
    if modules <= _patched:
        return stock._LangPatchScope()
    _patched.update(modules)
    return original(function)


def _patched_call(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(tl, name)(*args, **kwargs)


def _patch_tensor(original: Callable[..., Any], tensor: Any, scope: Any) -> None:
    """Triton 3.6 takes a loop's bound with int(array), which numpy 2.4 refuses."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))


_patched: set[int] = set()
_BUILTINS = {id(each): name for name, each in vars(tl).items() if tl.core.is_builtin(each) or name.endswith("range")}


def _execute(original: Callable[..., Any], executor: Any, *args: Any, **kwargs: Any) -> Any:
    _patched.clear()
    spans.clear()
    _note_bounds(dict(zip(executor.arg_names, args, strict=False)) | kwargs)
    with np.errstate(all="ignore"), torch._C.DisableTorchFunction():
        return original(executor, *args, **kwargs)


@functools.cache
def mend() -> None:
    builder = stock.InterpreterBuilder
    for name in ("binary_op", "unary_op", "ternary_op", "create_fma"):
        _wrap(builder, name, _in_float32)
    _wrap(builder, "binary_op", _typed_truth)
    for name in ("cast_impl", "create_fp_to_fp"):
        _wrap(builder, name, _cast)
    _wrap(builder, "create_dot", lambda original, self, *operands: original(self, *map(_widen, operands)))
    builder.get_bf16 = lambda self, value: _convert([value], tl.bfloat16)
    _wrap(builder, "create_masked_load", _checked("a load", mask_at=1))
    _wrap(builder, "create_masked_store", _checked("a store", mask_at=2))
    _wrap(builder, "set_grid_idx", _begin_program)
    # Half of the interpreter's time goes into these checks, whose outcome only a debug build looks at.
    stock.interpreter_builder.options = dataclasses.replace(stock.interpreter_builder.options, sanitize_overflow=False)
    _wrap(builder, "create_int_to_ptr", _pointer_from_integer)
    _wrap(builder, "create_atomic_rmw", _atomic)
    _wrap(builder, "create_atomic_rmw", _checked("an atomic update", mask_at=3, pointers_at=1))
    _wrap(builder, "create_atomic_cas", _checked("an atomic update", mask_at=None))
    builder.create_descriptor_reduce = _atomic_by_descriptor
    _wrap(builder, "create_inline_asm", _assembly)
    cuda.gdc_wait = cuda.gdc_launch_dependents = lambda: None  # launches never overlap here
    _wrap(stock.ReduceScanOpInterface, "apply", _reduce)
    _wrap(stock.ReduceOps, "generic_reduce", combining.reduce)
    _wrap(stock.ScanOps, "generic_scan", combining.scan)
    _wrap(stock, "_implicit_cvt", _scalar)
    _wrap(stock, "_patch_lang", _patch_once)
    _wrap(stock, "_patch_lang_tensor", _patch_tensor)
    _wrap(stock.GridExecutor, "__call__", _execute)
    stock.ASTTransformer.visit_FunctionDef = lambda self, node: self.generic_visit(_Rewriter().visit(node))
    stock._kernelopt_logic = _logic  # the interpreter lends its own globals to each kernel
    stock._kernelopt_turns = lambda of_loop: turns(of_loop)
    stock._kernelopt_counters = functools.partial(map, stock.interpreter_semantic.to_tensor)
    for library in (libdevice, cuda_libdevice):
        for name, member in list(vars(library).items()):
            if getattr(member, "__module__", None) == library.__name__:
                setattr(library, name, functools.partial(_libdevice, name))
