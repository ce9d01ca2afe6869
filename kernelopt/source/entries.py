"""Finds a workload's entry point."""

import ast

from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source.helion import callers, find_helion_kernels
from kernelopt.source.kernels import find_kernels, find_launches
from kernelopt.source.module import Module, stored_names

CONVENTIONAL = ("run", "kernel_function", "call")


def top_level_names(module: Module) -> set[str]:
    names: set[str] = set()
    pending: list[ast.AST] = list(module.tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names.update((alias.asname or alias.name).partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names.update(stored_names(node))
        else:
            pending += ast.iter_child_nodes(node)
    return names


def has_inputs(module: Module) -> bool:
    return bool({"get_inputs", "get_workloads"} & top_level_names(module))


def conventional_entry(module: Module) -> str | None:
    names = top_level_names(module) - {kernel.name for kernel in find_kernels(module)}
    if {"Model", "get_init_inputs"} <= names:
        return "Model"
    return next((name for name in CONVENTIONAL if name in names), None)


def kernel_names(module: Module) -> tuple[str, ...]:
    """Of both kinds, with Triton's helpers."""
    return (*(each.name for each in find_kernels(module)), *(each.name for each in find_helion_kernels(module)))


def launchers(module: Module, kernel: str | None = None) -> list[str]:
    """The top-level functions that launch a kernel, or this kernel. A Helion kernel is its own, if it is
    asked for by name or nothing calls it.
    """
    sites = [site for site in find_launches(module) if kernel in (None, site.kernel.name)]
    found = [site.launcher.name for site in sites if site.launcher and site.launcher in module.tree.body]
    for each in find_helion_kernels(module):
        if each.name == kernel and each.node in module.tree.body:
            found.append(each.name)
        elif kernel in (None, each.name):
            found += [name for name in callers(module, each.name) if name not in WORKLOAD_NAMES] or [each.name]
    return list(dict.fromkeys(found))
