"""Variants of a file that only workers run: one in float64, and one that counts its arithmetic."""

import ast
from collections.abc import Iterator

from kernelopt.jobs.widening import APPROXIMATE, ROUNDED
from kernelopt.source import helion
from kernelopt.source.kernels import call_argument, find_kernels, language_calls
from kernelopt.source.module import Module, Splice, names_in, stored_names, walk

NARROW_FLOATS = ("float16", "bfloat16", "float32")
LANGUAGE = ("triton.language", "triton.language.core", "triton.language.math")
WIDE = "_kernelopt_float64"
TORCH_CASTS = ("float", "half", "bfloat16")
TORCH_FLOATS = {f"torch.{name}" for name in (*NARROW_FLOATS, *TORCH_CASTS)}
FLOAT32_UNLESS_TOLD = {"helion.language.zeros": 1, "helion.language.full": 2}  # with the place of the dtype

# The worker sets KERNELOPT_COUNTER to the address of an int64 before the first launch.
COUNTING_DOT = """

import triton as _kernelopt_triton
import triton.language as _kernelopt_tl

KERNELOPT_COUNTER = None


@_kernelopt_triton.jit
def _kernelopt_count(a, b):
    counter = _kernelopt_tl.full([], KERNELOPT_COUNTER, _kernelopt_tl.int64)
    operations = 2 * a.numel * b.shape[len(b.shape) - 1]
    _kernelopt_tl.atomic_add(counter.to(_kernelopt_tl.pointer_type(_kernelopt_tl.int64)), operations, sem="relaxed")
    return a
"""


def promoted(module: Module) -> str:
    """The file with its kernels' float types made float64. The worker widens torch's types as the launcher runs."""
    language = module.spelling("triton.language")
    splices = list(_widened_imports(module, lends_wide=language is None))
    for node in walk(module.tree, ast.Attribute):
        if wider := _wider(node.attr, module.origin(node.value)):
            splices.append(Splice(module.stop(node) - len(node.attr), module.stop(node), wider))
    for dot in language_calls(module, module.tree, "dot"):
        if len(dot.args) <= 3 and not any(keyword.arg == "out_dtype" for keyword in dot.keywords):
            wide = f"{module.source(dot.func.value)}.float64" if isinstance(dot.func, ast.Attribute) else WIDE
            splices.append(module.append_arguments(dot, [f"out_dtype={f'{language}.float64' if language else wide}"]))
    for start in _carried_numbers(module) if language else ():
        splices.append(module.replace(start, f"{language}.full([], {module.source(start)}, {language}.float64)"))
    return module.edited([*splices, *_widened_helion(module)]).text


def _wider(name: str, owner: str | None) -> str | None:
    if owner in LANGUAGE:
        return "float64" if name in NARROW_FLOATS else ROUNDED.get(name)
    if (owner or "").endswith("libdevice"):
        return APPROXIMATE.get(name)
    return ROUNDED[name] if name == "sqrt_rn" else None  # a tensor's method


def _widened_helion(module: Module) -> Iterator[Splice]:
    """Helion reads a kernel's types from its source, out of the worker's sight."""
    wide = '__import__("torch").float64' if (torch := module.spelling("torch")) is None else f"{torch}.float64"
    for node in {node for statement in helion.traced(module) for node in ast.walk(statement)}:
        if isinstance(node, ast.Attribute | ast.Name) and module.origin(node) in TORCH_FLOATS:
            yield module.replace(node, wide)
        elif not isinstance(node, ast.Call):
            continue
        elif isinstance(node.func, ast.Attribute) and node.func.attr in TORCH_CASTS and not node.args:
            yield Splice(module.stop(node.func) - len(node.func.attr), module.stop(node), f"to({wide})")
        elif (place := FLOAT32_UNLESS_TOLD.get(module.origin(node.func) or "")) and not call_argument(
            node, place, "dtype"
        ):
            yield module.append_arguments(node, [f"dtype={wide}"])


def _carried_numbers(module: Module) -> Iterator[ast.expr]:
    """As in `total = 0.0`, which is float32, and which the compiler does not let a loop or a branch make wider."""
    for kernel in find_kernels(module):
        blocks = (node for node in ast.walk(kernel.node) if isinstance(node, ast.For | ast.While | ast.If))
        carried = {name for block in blocks for name in stored_names(block)}
        for statement in walk(kernel.node, ast.Assign):
            sides = (statement.targets[0], statement.value)
            pairs = zip(*(side.elts if isinstance(side, ast.Tuple) else [side] for side in sides), strict=False)
            yield from (start for name, start in pairs if names_in(name) & carried and _is_float(start))


def _is_float(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return _is_float(operand)
        case ast.Constant(float()) | ast.Call(ast.Name("float"), [ast.Constant()]):
            return True
    return False


def _widened_imports(module: Module, lends_wide: bool) -> Iterator[Splice]:
    """The name is rebound where it is imported, which also serves the files that import it from this one."""
    for statement in walk(module.tree, ast.ImportFrom):
        for alias in statement.names:
            start = module.offset(alias.lineno, alias.col_offset)
            stop = module.offset(alias.end_lineno or alias.lineno, alias.end_col_offset or 0)
            if statement.module not in LANGUAGE and alias.name not in APPROXIMATE:
                continue
            if wider := _wider(alias.name, statement.module):
                yield Splice(start, stop, f"{wider} as {alias.asname or alias.name}")
            elif alias.name == "*" and statement.module != LANGUAGE[-1]:
                yield Splice(stop, stop, f"; {' = '.join(NARROW_FLOATS)} = float64")
            elif alias.name == "dot" and lends_wide:
                yield Splice(stop, stop, f", float64 as {WIDE}")


def counting(module: Module) -> str | None:
    """The file with every tl.dot adding its operations to a counter; None if it has none."""
    dots = [dot for dot in language_calls(module, module.tree, "dot") if len(dot.args) >= 2]
    outer = [dot for dot in dots if not any(dot in ast.walk(other.args[0]) for other in dots)]
    if not outer:
        return None
    splices = [
        module.replace(dot.args[0], f"_kernelopt_count({module.operand(dot.args[0])}, {module.operand(dot.args[1])})")
        for dot in outer
    ]
    return module.edited(splices).text + COUNTING_DOT
