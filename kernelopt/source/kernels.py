"""Finds Triton kernels and their launches in a file."""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from kernelopt.source.module import Module, stored_names, walk

JIT = ("triton.jit", "triton.runtime.jit", "triton.runtime.jit.jit")


@dataclass(frozen=True)
class Kernel:
    node: ast.FunctionDef
    autotune: ast.Call | None

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def parameters(self) -> list[str]:
        return [arg.arg for arg in (*self.node.args.posonlyargs, *self.node.args.args)]

    @property
    def constexprs(self) -> list[str]:
        return [arg.arg for arg in self.node.args.args if arg.annotation and "constexpr" in ast.unparse(arg.annotation)]

    @property
    def configured_by(self) -> ast.Call | None:
        """@triton.autotune, or a decorator of the project's own that takes a list of configs as that does."""
        calls = (each for each in self.node.decorator_list if isinstance(each, ast.Call))
        return self.autotune or next(filter(_takes_configs, calls), None)

    @property
    def body(self) -> list[ast.stmt]:
        """The statements, without the docstring."""
        return self.node.body[1:] if ast.get_docstring(self.node) is not None else self.node.body


@dataclass(frozen=True)
class IndexedCall:
    """`callee[grid](...)`, whatever the callee is."""

    callee: ast.expr
    call: ast.Call
    grid: ast.expr
    launcher: ast.FunctionDef | None

    def of(self, kernel: Kernel) -> "LaunchSite":
        return LaunchSite(kernel, self.call, self.grid, self.launcher)


@dataclass(frozen=True)
class LaunchSite:
    """`kernel[grid](...)`."""

    kernel: Kernel
    call: ast.Call
    grid: ast.expr
    launcher: ast.FunctionDef | None

    def argument(self, name: str) -> ast.expr | None:
        """What the launch passes for a parameter or an option, where the text shows it."""
        for keyword in self.call.keywords:
            if keyword.arg == name:
                return keyword.value
        for parameter, value in zip(self.kernel.parameters, self.call.args, strict=False):
            if isinstance(value, ast.Starred):
                break
            if parameter == name:
                return value
        return None


def find_kernels(module: Module) -> list[Kernel]:
    """Every @triton.jit function, helpers included."""
    found = []
    for node in walk(module.tree, ast.FunctionDef):
        decorators = {module.origin(d.func if isinstance(d, ast.Call) else d): d for d in node.decorator_list}
        if any(name in decorators for name in JIT):
            autotune = decorators.get("triton.autotune")
            found.append(Kernel(node, autotune if isinstance(autotune, ast.Call) else None))
    return sorted(found, key=lambda kernel: kernel.node.lineno)


def find_launches(module: Module) -> list[LaunchSite]:
    """Of the file's own kernels, by their names or by a name that is given to one and to nothing else."""
    kernels = {kernel.name: kernel for kernel in find_kernels(module)}
    for node in walk(module.tree, ast.Assign):
        match node:
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)) if name in kernels:
                if [*stored_names(module.tree), *(arg.arg for arg in walk(module.tree, ast.arg))].count(alias) == 1:
                    kernels.setdefault(alias, kernels[name])
    return [
        each.of(kernels[each.callee.id])
        for each in indexed_calls(module)
        if isinstance(each.callee, ast.Name) and each.callee.id in kernels
    ]


@functools.lru_cache(maxsize=64)
def indexed_calls(module: Module) -> tuple[IndexedCall, ...]:
    """All that is written as a launch is, in the order of the text."""
    found = [
        IndexedCall(call.func.value, call, call.func.slice, launcher)
        for call, launcher in _calls(module.tree)
        if isinstance(call.func, ast.Subscript)
    ]
    return tuple(sorted(found, key=lambda each: (each.call.lineno, each.call.col_offset)))


def launched_kernels(module: Module) -> list[Kernel]:
    """The kernels proper: those that the file launches, and those that no other @triton.jit function uses."""
    kernels = find_kernels(module)
    launched = {site.kernel.name for site in find_launches(module)}
    used = {name.id for kernel in kernels for statement in kernel.body for name in walk(statement, ast.Name)}
    return [kernel for kernel in kernels if kernel.name in launched or kernel.name not in used]


def language_call(module: Module, node: ast.AST) -> str | None:
    """ "load" for `tl.load(...)` and "exp" for `tl.math.exp(...)`; None for anything but a call into Triton."""
    origin = module.origin(node.func) if isinstance(node, ast.Call) else None
    return origin.rpartition(".")[2] if origin and origin.startswith("triton.language.") else None


def language_calls(module: Module, scope: ast.AST, *names: str) -> list[ast.Call]:
    return [call for call in walk(scope, ast.Call) if language_call(module, call) in names]


def call_argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _takes_configs(decorator: ast.Call) -> bool:
    by_position = bool(decorator.args) and "autotune" in ast.unparse(decorator.func).lower()
    return by_position or any(keyword.arg == "configs" for keyword in decorator.keywords)


def _calls(tree: ast.AST) -> Iterator[tuple[ast.Call, ast.FunctionDef | None]]:
    """Each call, with the innermost function around it."""
    pending: list[tuple[ast.AST, ast.FunctionDef | None]] = [(tree, None)]
    while pending:
        node, function = pending.pop()
        if isinstance(node, ast.Call):
            yield node, function
        inner = node if isinstance(node, ast.FunctionDef) else function
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
