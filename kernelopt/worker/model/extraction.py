"""Turns a kernel as Inductor writes it into plain Triton."""

import ast
import re

from kernelopt.jobs.model import GRIDS, Kernel
from kernelopt.jobs.widening import ROUNDED

NARROW_FLOAT = re.compile(r"\btl\.(float16|bfloat16|float32)\b(?!, bitcast)")
ONLY_FLOAT32 = re.compile(rf"\b(?:tl|triton\.language)\.({'|'.join(ROUNDED)})\b")
HEURISTICS = ("pointwise", "reduction", "persistent_reduction")  # the others launch in ways of their own


def _functions(text: str) -> list[ast.FunctionDef]:
    return [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]


def _main(functions: list[ast.FunctionDef]) -> ast.FunctionDef:
    return max(functions, key=lambda function: len(function.decorator_list))


def parameters_of(text: str) -> list[str]:
    return [each.arg for each in _main(_functions(text)).args.args]


def only_stores_to(text: str, pointer: str) -> bool:
    """Inductor calls a pointer in_out even where fusion has removed the load."""
    body = "\n".join(map(ast.unparse, _main(_functions(text)).body))
    return not re.search(rf"(?<!tl\.store\()\b{pointer}\b", body)


def in_float64(source: str) -> str:
    return ONLY_FLOAT32.sub(lambda found: f"tl.{ROUNDED[found[1]]}", NARROW_FLOAT.sub("tl.float64", source))


def extracted(name: str, text: str, suffix: str) -> Kernel | None:
    """None for one that has a launch of its own kind, or sizes that are not fixed."""
    functions = _functions(text)
    main = _main(functions)
    grid_type, sizes = _grid_type(main.decorator_list[0]), _sizes(main)
    if grid_type not in GRIDS or {f"{axis}numel" for axis in sizes} != {
        n for n in parameters_of(text) if n.endswith("numel")
    }:
        return None
    lines = text.split("\n")
    main.args.args = [each for each in main.args.args if not each.arg.endswith("numel")]
    parts = [
        "\n".join(["@triton.jit", f"def {each.name}({ast.unparse(each.args)}):", *lines[each.lineno : each.end_lineno]])
        for each in (*(each for each in functions if each is not main), main)
    ]
    source, number = "\n\n\n".join(parts), name.rpartition("_")[2]
    for each in functions:  # two kernels may have different helpers of one name
        source = re.sub(rf"\b{each.name}\b", (name if each is main else f"{each.name}_{number}") + suffix, source)
    return Kernel(name + suffix, source + "\n", grid_type, sizes, asserts="device_assert" in source)


def _grid_type(decorator: ast.expr) -> str | None:
    match decorator:
        case ast.Call(ast.Attribute(_, heuristic), _, keywords) if heuristic in HEURISTICS:
            tables = (
                each.value for each in keywords if each.arg == "inductor_meta" and isinstance(each.value, ast.Dict)
            )
            for table in tables:
                for key, value in zip(table.keys, table.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == "grid_type" and isinstance(value, ast.Constant):
                        return str(value.value)
    return None


def _sizes(function: ast.FunctionDef) -> dict[str, int]:
    found = {}
    for statement in function.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(int(size))) if name.endswith("numel"):
                found[name.removesuffix("numel")] = size
    return found
