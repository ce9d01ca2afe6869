"""The @triton.jit functions that a kernel uses, in its own file and in others."""

import ast
import functools
from dataclasses import dataclass

from kernelopt.source.kernels import Kernel, find_kernels
from kernelopt.source.module import Module, walk
from kernelopt.source.project import Project, Symbol


@dataclass(frozen=True)
class Function:
    """A kernel or a helper, with the file in which its names are to be read."""

    path: str
    module: Module
    kernel: Kernel

    @property
    def node(self) -> ast.FunctionDef:
        return self.kernel.node

    @property
    def body(self) -> ast.Module:
        return ast.Module(self.kernel.body, [])


def definitions(project: Project, symbol: Symbol) -> list[Function]:
    """Several, where the branches of an `if` each have one."""
    module = project.module(symbol.path)
    return [Function(symbol.path, module, kernel) for kernel in _kernels(module) if kernel.name == symbol.name]


def called(project: Project, user: Function, name: ast.expr) -> list[Function]:
    """The helpers that a name in a function may stand for."""
    symbols = (each for each in project.meanings(user.path, name) if isinstance(each, Symbol))
    return [function for symbol in sorted(symbols, key=str) for function in definitions(project, symbol)]


def helpers_of(project: Project, kernel: Function) -> list[Function]:
    """However indirectly it uses them."""
    found = [kernel]
    for user in found:  # it grows as it is read
        for call in walk(user.body, ast.Call):
            # A helper may also be handed to tl.reduce and the like.
            names = [call.func, *call.args, *(keyword.value for keyword in call.keywords)]
            for name in (each for each in names if isinstance(each, ast.Name | ast.Attribute)):
                found += [each for each in called(project, user, name) if each not in found]
    return found[1:]


_kernels = functools.lru_cache(maxsize=64)(find_kernels)
