"""Finds Helion kernels in a file. Each is its own launcher: host code around loops that run on the GPU."""

import ast
from dataclasses import dataclass

from kernelopt.source.module import Module, names_in, walk

DECORATORS = ("helion.kernel", "helion.jit", "helion.runtime.kernel", "helion.runtime.kernel.kernel")


@dataclass(frozen=True)
class HelionKernel:
    node: ast.FunctionDef
    decorator: ast.expr

    @property
    def name(self) -> str:
        return self.node.name


def find_helion_kernels(module: Module) -> list[HelionKernel]:
    found = [
        HelionKernel(node, each)
        for node in (walk(module.tree, ast.FunctionDef) if "helion" in module.text else ())
        for each in node.decorator_list
        if module.origin(each.func if isinstance(each, ast.Call) else each) in DECORATORS
    ]
    return sorted(found, key=lambda kernel: kernel.node.lineno)


def callers(module: Module, kernel: str) -> list[str]:
    """The top-level functions that call it."""
    functions = (node for node in module.tree.body if isinstance(node, ast.FunctionDef) and node.name != kernel)
    return [node.name for node in functions if any(kernel in names_in(call.func) for call in walk(node, ast.Call))]


def traced(module: Module) -> list[ast.stmt]:
    """The Helion kernels, and the top-level functions and constants that their bodies use."""
    found: list[ast.stmt] = [kernel.node for kernel in find_helion_kernels(module)]
    for each in found:
        used = set().union(*map(names_in, each.body if isinstance(each, ast.FunctionDef) else [each]))
        found += [other for other in module.tree.body if other not in found and _defines(other) & used]
    return found


def _defines(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef(name):
            return {name}
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return {name}
    return set()
