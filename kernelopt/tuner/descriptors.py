"""Tensor descriptors. One that the host makes has its block shape from there, and not from the kernel's tile."""

import ast
from collections.abc import Iterator

from kernelopt.source.kernels import language_call
from kernelopt.source.module import Module, walk
from kernelopt.tuner.flow import Influence, is_name
from kernelopt.tuner.site import Site

METHODS = ("load", "store", "gather", "scatter")
FUNCTIONS = ("load_tensor_descriptor", "store_tensor_descriptor")


def descriptor_accesses(module: Module, scope: ast.AST) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each access through a descriptor, with that descriptor."""
    for call in walk(scope, ast.Call):
        if (name := language_call(module, call)) is not None:
            yield from [(call, call.args[0])] if name in FUNCTIONS and call.args else []
        elif isinstance(call.func, ast.Attribute) and (
            call.func.attr in METHODS or call.func.attr.startswith("atomic_")
        ):
            yield call, call.func.value


def host_descriptors(site: Site, tile: str) -> set[str]:
    """The parameters that were passed descriptors whose block shape may have to follow this tile."""
    kernel = site.kernel.node
    given = [name for name in site.kernel.parameters if name not in {*site.itemsizes, *site.seen.arguments}]
    sized = Influence(kernel, lambda node: is_name(node, tile))
    accesses = list(descriptor_accesses(site.module, kernel))
    # Any that a helper reads may have come from the host.
    hidden = any(any(descriptor_accesses(helper.module, helper.node)) for helper in site.helpers)
    return {
        name
        for name in given
        if hidden or any(_comes_from(kernel, each, name) and sized.reaches(call) for call, each in accesses)
    }


def _comes_from(kernel: ast.FunctionDef, descriptor: ast.expr, parameter: str) -> bool:
    return Influence(kernel, lambda node: is_name(node, parameter)).reaches(descriptor)
