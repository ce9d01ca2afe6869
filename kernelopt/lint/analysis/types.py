"""The shapes and dtypes that Triton gives to operators and to its functions. What is not listed stays unknown."""

from collections.abc import Sequence
from dataclasses import replace

from kernelopt.lint.analysis.values import COMPARISONS, Value

HALVES = ("float16", "bfloat16")
WIDE = "float32 or float64"
FLOAT = "floating-point"  # of any width
FLOATS = (*HALVES, "float32", "float64", WIDE, FLOAT)
INTEGERS = ("int32", "int64")
REDUCTIONS = ("tl.sum", "tl.max", "tl.min", "tl.argmax", "tl.argmin")
ATOMICS = tuple(f"tl.atomic_{name}" for name in ("add", "max", "min", "and", "or", "xor", "xchg"))
HINTS = ("tl.multiple_of", "tl.max_contiguous", "tl.max_constancy")
_MATH = ("abs", "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf", "sigmoid", "floor", "ceil")
UNARY = frozenset(f"tl.{name}" for name in _MATH)
ELEMENTWISE = UNARY | {"tl.maximum", "tl.minimum", "tl.where", "tl.fma", "tl.clamp", "tl.cdiv", "tl.cast"}
_TRUTHS = frozenset((*COMPARISONS, "not"))
_KEEP_TYPE = frozenset(("neg", "~"))


def dtype_named(value: Value | None) -> str | None:
    """Of `tl.float16`, `x.dtype` or `pointer.dtype.element_ty`."""
    if value is None:
        return None
    if value.op == "global":
        name = str(value.detail).rpartition(".")[2]
        return name if value.detail.startswith("triton.language.") and name in (*FLOATS, *INTEGERS) else None
    if value.op == "attr" and value.detail in ("dtype", "type"):
        return value.args[0].dtype
    if value.op == "attr" and value.detail == "element_ty" and (pointer := dtype_named(value.args[0])):
        return pointer[1:] if pointer.startswith("*") else None
    return None


def broadcast(value: Value, operands: Sequence[Value]) -> None:
    """Gives `value` the shape of an elementwise operation on these, and says whether it is known when compiling."""
    shape: tuple[Value | None, ...] | None = ()
    static: bool | None = True
    for each in operands:
        if each.static is not True and static is not False:
            static = each.static
        if each.is_block:
            value.is_block = True
        if shape is None or each.shape is None:
            shape = None
        elif not shape:
            shape = each.shape
        elif each.shape:
            long, short = (shape, each.shape) if len(shape) >= len(each.shape) else (each.shape, shape)
            padded = (None,) * (len(long) - len(short)) + short
            shape = tuple([a or b for a, b in zip(long, padded, strict=True)])
    value.shape, value.static = shape, static


def promoted(a: Value, b: Value) -> str | None:
    """A compile-time number takes the type of the other side, unless it is a float and the other is not."""
    if a.static and not b.static:
        a, b = b, a
    x, y = a.dtype, b.dtype
    if x is None and y is None:
        return None
    if "int1" in (x, y) and not {x, y} & {*FLOATS}:
        return x if x == y else None  # a number widens it
    if b.static and not a.static:
        if x in FLOATS or y != "float32":
            return x if x in FLOATS or y == "int32" else None
        return "float32" if x in INTEGERS else FLOAT
    if x == y:
        return x if x != "bfloat16" else FLOAT  # some operations widen it
    if "float64" in (x, y):
        return "float64"
    if WIDE in (x, y) or "float32" in (x, y):
        return WIDE if {x, y} & {None, FLOAT, WIDE} else "float32"
    return FLOAT if x in FLOATS or y in FLOATS else "int64" if x in INTEGERS and y in INTEGERS else None


def type_operation(value: Value) -> None:
    op, a, b = value.op, value.args[0], value.args[-1]
    if a.shape == () == b.shape:  # most operations, and so spelt out
        value.shape, value.static = (), a.static if b.static or a.static is False else b.static
    else:
        broadcast(value, value.args)
    if op == "+" or op == "-":
        pointer = b if op == "+" and b.dtype and b.dtype[0] == "*" else a
        is_pointer = pointer.dtype and pointer.dtype[0] == "*"
        value.dtype = pointer.dtype if is_pointer else promoted(a, b)
        value.base = pointer.base or (b.base if op == "+" else None)
    elif op == "*":
        value.dtype = promoted(a, b)
    elif op == "is" or (op in ("==", "!=") and any(each.op == "const" and each.detail is None for each in (a, b))):
        value.static, value.shape, value.is_block = True, (), False
    elif op in _TRUTHS:
        value.dtype = "int1"
    elif op in ("and", "or"):
        # A compile-time operand may decide the whole, and the rest is then not even compiled.
        if a.static is not False or b.static is not False:
            value.static, value.shape = True if a.static and b.static else None, () if value.shape == () else None
            value.is_block = a.is_block and b.is_block
    elif op in _KEEP_TYPE:
        value.dtype = a.dtype
    elif op == "/":
        value.dtype = dtype if (dtype := promoted(a, b)) in ("float32", "float64", WIDE) else FLOAT
    elif (dtype := promoted(a, b)) not in HALVES:
        value.dtype = dtype


def type_call(value: Value) -> None:
    op, args = value.op, value.args
    first = args[0] if args else None
    if op in ("tl.program_id", "tl.num_programs"):
        _tensor(value, (), "int32")
    elif op == "tl.arange":
        _tensor(value, (_length(value),) if args else None, "int32")
    elif op in ("tl.zeros", "tl.full"):
        shape = value.argument(0, "shape")
        sizes = shape.args if shape and shape.op == "tuple" and not shape.is_open else None
        dims = (
            None
            if sizes is None
            else tuple(None if each.op == "const" and each.detail == 1 else each for each in sizes)
        )
        _tensor(value, dims, dtype_named(value.argument(1 if op == "tl.zeros" else 2, "dtype")))
    elif op == "tl.load" or op in ATOMICS:
        _type_load(value, value.argument(0, "pointer"))
    elif first is None or value.is_open:
        return
    elif op in ELEMENTWISE or op in ("builtins.min", "builtins.max"):
        _type_elementwise(value, first)
    elif op in REDUCTIONS:
        _type_reduction(value, first)
    elif op in ("tl.zeros_like", "tl.cumsum", "tl.softmax"):
        _tensor(value, first.shape, first.dtype if first.dtype not in HALVES or op == "tl.zeros_like" else None)
    elif op == "tl.dot" and len(args) > 1:
        left, right = first.shape, args[1].shape
        is_plain = first.dtype in FLOATS and not value.argument(2, "acc") and not value.argument(None, "out_dtype")
        dims = (*left[:-1], right[-1]) if left and right and len(left) == len(right) else None
        _tensor(value, dims, WIDE if is_plain else None)
        value.is_block = True
    elif op == "tl.trans" and len(args) == 1:
        _tensor(value, first.shape[::-1] if first.shape and len(first.shape) == 2 else None, first.dtype)
    elif op in ("tl.make_block_ptr", "tl.advance", "tl.make_tensor_descriptor"):
        value.static, value.base = False, first.base


def _length(lanes: Value) -> Value:
    """A range that does not start at 0 stands for its own length, which is then no known number."""
    start, end = lanes.args[0], lanes.args[-1]
    return end if start is end or (start.op == "const" and start.detail == 0) else replace(lanes, op="length")


def _tensor(value: Value, shape: tuple[Value | None, ...] | None, dtype: str | None) -> None:
    value.static, value.shape, value.is_block, value.dtype = False, shape, bool(shape), dtype


def _type_load(value: Value, pointer: Value | None) -> None:
    if pointer:
        mask = value.argument(1 if value.op == "tl.load" else 2, "mask")
        broadcast(value, (pointer, mask) if mask else (pointer,))
        value.dtype = pointer.dtype[1:] if pointer.dtype and pointer.dtype[0] == "*" else None
    value.static = False


def _type_elementwise(value: Value, first: Value) -> None:
    op, args = value.op, value.args
    if op == "tl.cast":
        broadcast(value, (first,))
        value.dtype = dtype_named(value.argument(1, "dtype"))
        value.base = first.base if value.dtype is None else None
    elif value.keywords:
        return
    else:
        broadcast(value, args)
        if op in UNARY:
            value.dtype = first.dtype if first.dtype not in HALVES else None
        elif len(args) == 2 or op == "tl.where":
            value.dtype = promoted(args[-2], args[-1]) if len(args) > 1 else None
    if value.static and not op.startswith("builtins."):
        value.static = None  # whether Triton folds it depends on its version


def _type_reduction(value: Value, block: Value) -> None:
    value.static = False
    if len(value.args) > 2 or set(value.keywords or ()) - {"axis", "keep_dims"}:
        return
    axis, shape, keeps_axis = value.argument(1, "axis"), block.shape, value.argument(None, "keep_dims")
    if keeps_axis and not (keeps_axis.op == "const" and axis):
        shape = None
    elif axis is None:
        shape = ()
    elif shape and axis.op == "const" and isinstance(axis.detail, int) and -len(shape) <= axis.detail < len(shape):
        position = axis.detail % len(shape)
        shape = (*shape[:position], *([None] if keeps_axis and keeps_axis.detail else []), *shape[position + 1 :])
    else:
        shape = None
    keeps = block.dtype in ("float32", "float64", WIDE, FLOAT, *INTEGERS) or (
        value.op == "tl.sum" and block.dtype == "float16"
    )
    _tensor(value, shape, "int32" if "arg" in value.op else block.dtype if keeps else None)


def describe(value: Value) -> str:
    """Such as "an int32 scalar"."""
    kind = f"{len(value.shape)}-D block" if value.shape else "scalar" if value.shape == () else "block"
    dtype = value.dtype if value.dtype and value.dtype[0] != "*" else ""
    kind = kind if value.shape is not None or value.is_block else "value"
    return " ".join(filter(None, ("an" if dtype.startswith("i") else "a", dtype, kind)))


def surely_differ(a: Value, b: Value) -> bool:
    """Whether Triton would see two types."""
    if a.shape is not None and b.shape is not None and len(a.shape) != len(b.shape):
        return True
    if (a.shape == () and b.is_block) or (b.shape == () and a.is_block):
        return True
    kinds = {a.dtype, b.dtype}
    if FLOAT in kinds:
        return not kinds.isdisjoint(INTEGERS)
    return len(kinds) == 2 and None not in kinds and kinds not in ({WIDE, "float32"}, {WIDE, "float64"})
