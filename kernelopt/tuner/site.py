"""A launch in the text, beside what the profile saw of it."""

import ast
import functools
from collections.abc import Iterable

from kernelopt.jobs.records import Launch
from kernelopt.source.kernels import Kernel, LaunchSite, find_kernels, find_launches, language_calls
from kernelopt.source.module import Module, Splice, names_in, walk
from kernelopt.tuner.flow import only_definition


class Site:
    def __init__(self, module: Module, index: int, seen: Launch) -> None:
        self.module, self.index, self.seen = module, index, seen
        self.launches = find_launches(module)
        self.launch: LaunchSite = self.launches[index]
        self.kernel: Kernel = self.launch.kernel
        self._edited: dict[tuple[Splice, ...], Site] = {}

    def edited(self, splices: Iterable[Splice]) -> "Site":
        """The same launch in the edited text. Many candidates share a rewrite, so it is parsed once."""
        key = tuple(splices)
        if key not in self._edited:
            self._edited[key] = Site(self.module.edited(key), self.index, self.seen)
        return self._edited[key]

    @functools.cached_property
    def tl(self) -> str:
        """How the file writes triton.language; empty if it has no name for it."""
        return self.module.spelling("triton.language") or ""

    @functools.cached_property
    def helpers(self) -> dict[str, Kernel]:
        """The file's @triton.jit functions that the kernel uses, however indirectly."""
        others = {kernel.name: kernel for kernel in find_kernels(self.module)}
        found: dict[str, Kernel] = {}
        pending = [self.kernel]
        while pending:
            used = {name for statement in pending.pop().body for name in names_in(statement)}
            fresh = {name: others[name] for name in used & others.keys() - found.keys()}
            found |= fresh
            pending += fresh.values()
        return found

    def uses(self, *functions: str) -> bool:
        """Whether the kernel or a helper calls one of these functions of triton.language."""
        return any(language_calls(self.module, each.node, *functions) for each in (self.kernel, *self.helpers.values()))

    def number(self, parameter: str) -> int | None:
        value = self.seen.arguments.get(parameter)
        return value if type(value) is int else None

    def resolved(self, node: ast.expr) -> ast.expr:
        """What a local variable of the launcher stands for, where that is certain; else the node itself."""
        launcher = self.launch.launcher
        return (only_definition(launcher, node.id) if launcher and isinstance(node, ast.Name) else None) or node

    def is_fixed(self, node: ast.expr) -> bool:
        """Whether an argument has the same value in every call."""
        node, launcher = self.resolved(node), self.launch.launcher
        local = {name.id for name in walk(launcher, ast.Name) if isinstance(name.ctx, ast.Store)} if launcher else set()
        local |= {arg.arg for arg in walk(launcher, ast.arg)} if launcher else set()
        return not names_in(node) & local

    @property
    def grid_axes(self) -> list[ast.expr] | None:
        grid = self.resolved(self.launch.grid)
        grid = grid.body if isinstance(grid, ast.Lambda) else grid
        plain = isinstance(grid, ast.Tuple | ast.List) and not any(isinstance(axis, ast.Starred) for axis in grid.elts)
        return grid.elts if plain and isinstance(grid, ast.Tuple | ast.List) else None

    def add_parameters(self, *parameters: str) -> Splice:
        """New parameters come last and have defaults, so every other launch of the kernel keeps its meaning."""
        arguments = self.kernel.node.args
        last = arguments.args[-1]
        end = arguments.defaults[-1] if arguments.defaults else last
        whole = ast.arg(last.arg, lineno=last.lineno, col_offset=last.col_offset)
        whole.end_lineno, whole.end_col_offset = end.end_lineno, end.end_col_offset
        return self.module.append_item(whole, parameters)

    @property
    def is_rewritable(self) -> bool:
        arguments = self.kernel.node.args
        simple = bool(arguments.args) and not (arguments.vararg or arguments.kwonlyargs)
        statements = [node for top in self.kernel.body for node in walk(top, ast.stmt)]
        return bool(self.tl) and simple and all(map(self.module.starts_its_line, statements))
