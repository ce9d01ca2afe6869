"""Names Inductor's generated code by a hash, and swaps statements of it for calls of launchers."""

import ast
import hashlib
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any


def entry_of(tree: ast.Module) -> ast.FunctionDef:
    """Inductor's function that makes all launches and library calls of one graph."""
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "call")


def kernels_of(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(_, "triton"), [_, ast.Constant(str(text)), *_])):
                yield name, text


def key_of(source: str) -> str:
    """A hash of the generated code, without its comments, paths and the number of the GPU."""
    tree = ast.parse(source)
    calls = re.sub(r"(stream|_DeviceGuard\(|set_device\(|stream\(|index=)\d+", r"\1", ast.unparse(entry_of(tree)))
    bodies = [
        ast.unparse(part)
        for _, text in kernels_of(tree)
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef)
        for part in (node.args, *node.body)
    ]
    return hashlib.sha256("\n".join([calls, *bodies]).encode()).hexdigest()[:16]


def _with_stitches(body: list[ast.stmt], stitches: Mapping[int, str], places: Iterator[int]) -> Iterator[ast.stmt]:
    postponed: list[ast.stmt] | None = None  # a run of kernels becomes one call, which needs all of their buffers
    for statement in body:
        if isinstance(statement, ast.With):
            statement.body = list(_with_stitches(statement.body, stitches, places))
            yield statement
        elif (call := stitches.get(next(places))) == "":
            postponed = postponed or []
        elif call:
            yield from (*ast.parse(call).body, *(postponed or []))
            postponed = None
        elif postponed is not None and isinstance(statement, ast.Delete):
            postponed.append(statement)
        else:
            yield statement


def generated_call(call: Any) -> Any:
    """Without the function that Inductor may have put around it, to align its inputs."""
    while call.__name__ != "call":
        call = inspect.getclosurevars(call).nonlocals["model"]
    return call


def stitched(graph: Any, call: Any, stitches: Mapping[int, str], names: Mapping[str, Any]) -> Any:
    """A copy of a graph's `call`. Inductor's own module may serve other models too, so it stays as it is."""
    from torch._inductor.utils import align_inputs_from_check_idxs

    original, function = generated_call(call), entry_of(ast.parse(graph.source_code))
    function.body = list(_with_stitches(function.body, stitches, iter(range(len(graph.source_code)))))
    scope = original.__globals__ | dict(names)
    exec(compile(ast.unparse(function), "<stitched by KernelOPT>", "exec"), scope)
    new = types.MethodType(scope["call"], original.__self__) if inspect.ismethod(original) else scope["call"]
    return (
        new if call is original else align_inputs_from_check_idxs(new, graph.inputs_to_check, graph.mutated_input_idxs)
    )
