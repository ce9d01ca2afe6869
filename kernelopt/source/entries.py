"""Finds a workload's entry point."""

import ast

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


def launchers(module: Module, kernel: str | None = None) -> list[str]:
    """The top-level functions that launch a kernel, or this kernel."""
    sites = [site for site in find_launches(module) if kernel in (None, site.kernel.name)]
    return list(
        dict.fromkeys(site.launcher.name for site in sites if site.launcher and site.launcher in module.tree.body)
    )
