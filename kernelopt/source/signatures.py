"""Whether code written against one version of a file can still call the next."""

import ast

from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source.entries import top_level_names
from kernelopt.source.kernels import find_kernels
from kernelopt.source.module import Module


def public_functions(module: Module) -> set[str]:
    kernels = {kernel.name for kernel in find_kernels(module)}
    return {name for name in _functions(module) if not name.startswith("_")} - kernels - set(WORKLOAD_NAMES)


def broken_signature(old: Module, new: Module, names: set[str]) -> str | None:
    """Why a call of one of these functions would stop working, if one would."""
    before, after = _functions(old), _functions(new)
    for name in sorted(names & before.keys()):
        if name not in after:
            if not {name, "*"} & top_level_names(new):
                return f"{name}() is gone"
        elif not _accepts_same_calls(before[name].args, after[name].args):
            return f"{name}({ast.unparse(before[name].args)}) became {name}({ast.unparse(after[name].args)})"
    return None


def _functions(module: Module) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in module.tree.body if isinstance(node, ast.FunctionDef)}


def _defaults(arguments: ast.arguments) -> dict[str, str | None]:
    positional = [*arguments.posonlyargs, *arguments.args]
    values = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    pairs = zip([*positional, *arguments.kwonlyargs], values, strict=True)
    return {arg.arg: ast.unparse(value) if value else None for arg, value in pairs}


def _accepts_same_calls(old: ast.arguments, new: ast.arguments) -> bool:
    old_order, new_order = ([arg.arg for arg in (*side.posonlyargs, *side.args)] for side in (old, new))
    before, after = _defaults(old), _defaults(new)
    return (
        new_order[: len(old_order)] == old_order
        and all(name in after and default in (None, after[name]) for name, default in before.items())
        and all(default is not None for name, default in after.items() if name not in before)
        and bool(new.vararg) >= bool(old.vararg)
        and bool(new.kwarg) >= bool(old.kwarg)
    )
