"""A launch in the text, beside what the profile saw of it."""

import ast
import functools
from collections.abc import Iterable

from kernelopt.jobs.records import Launch
from kernelopt.source.kernels import Kernel, LaunchSite, call_argument, find_kernels, find_launches, language_calls
from kernelopt.source.module import Located, Module, Splice, names_in, stored_names, walk
from kernelopt.tuner.flow import is_name, lane_extent, only_definition


def _is_container(node: ast.expr) -> bool:
    built = isinstance(node, ast.Call) and is_name(node.func, "dict")
    return built or isinstance(node, ast.Dict | ast.List | ast.DictComp | ast.ListComp)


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

    @functools.cached_property
    def extents(self) -> list[str]:
        """The constexpr parameters that give a block its shape."""
        found: set[str | None] = set()
        for kernel in (self.kernel, *self.helpers.values()):
            found.update(lane_extent(self.module, call) for call in walk(kernel.node, ast.Call))
            for function, position in (("make_block_ptr", 4), ("make_tensor_descriptor", 3)):
                for call in language_calls(self.module, kernel.node, function):
                    found.update(names_in(call_argument(call, position, "block_shape") or ast.Pass()))
        return [name for name in self.kernel.constexprs if name in found and self.number(name)]

    @property
    def itemsizes(self) -> dict[str, int]:
        """Of each tensor, by parameter."""
        return self.seen.itemsizes or ({self.seen.largest: self.seen.itemsize} if self.seen.largest else {})

    def number(self, parameter: str) -> int | None:
        value = self.seen.arguments.get(parameter)
        return value if type(value) is int else None

    def resolved(self, node: ast.expr) -> ast.expr:
        """What a local variable of the launcher stands for, where that is certain; else the node itself."""
        launcher = self.launch.launcher
        return (only_definition(launcher, node.id) if launcher and isinstance(node, ast.Name) else None) or node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        """The innermost statement of the launcher around a node."""
        around = [each for each in walk(self.launch.launcher or self.module.tree, ast.stmt) if node in ast.walk(each)]
        return around[-1]

    def is_fixed(self, node: ast.expr, visiting: frozenset[str] = frozenset()) -> bool:
        """Whether an argument has the same value in every call."""
        # An object's entries and attributes can change while its name stays.
        opened = {inner.value for inner in ast.walk(node) if isinstance(inner, ast.Attribute | ast.Subscript)}
        for name in walk(node, ast.Name):
            if name.id in self._locals:
                definition = self.resolved(name)
                if definition is name or name in opened or name.id in visiting or _is_container(definition):
                    return False
                if not self.is_fixed(definition, visiting | {name.id}):
                    return False
        return True

    @functools.cached_property
    def _locals(self) -> set[str]:
        """Of the launcher, and of the functions around it."""
        around = [each for each in walk(self.module.tree, ast.FunctionDef) if self.launch.call in ast.walk(each)]
        return {name for each in around for name in (*stored_names(each), *(arg.arg for arg in walk(each, ast.arg)))}

    def is_unchanged_since(self, node: ast.expr, names: set[str]) -> bool:
        """Whether these variables are at the launch what they were before the node's statement."""
        launcher, call = self.launch.launcher or self.module.tree, self.launch.call
        loops = (each for each in ast.walk(launcher) if isinstance(each, ast.For | ast.While))
        around: list[Located] = [
            call,
            *(loop for loop in loops if call in ast.walk(loop) and node not in ast.walk(loop)),
        ]
        start, stop = self.module.start(self.statement_of(node)), max(map(self.module.stop, around))
        stores = (name for name in walk(launcher, ast.Name) if name.id in names and not isinstance(name.ctx, ast.Load))
        return not any(start <= self.module.start(name) < stop for name in stores)

    @functools.cached_property
    def grid_axes(self) -> list[ast.expr] | None:
        """None unless their text can be rewritten, and means the same when it is copied to the launch."""
        grid = self.resolved(self.launch.grid)
        if any(walk(grid, ast.NamedExpr)):
            return None
        if isinstance(grid, ast.Lambda):
            grid = grid.body
        elif grid is not self.launch.grid and not self.is_unchanged_since(grid, names_in(grid)):
            return None
        plain = isinstance(grid, ast.Tuple | ast.List) and not any(isinstance(axis, ast.Starred) for axis in grid.elts)
        return grid.elts if plain and isinstance(grid, ast.Tuple | ast.List) else None

    def add_parameters(self, *parameters: str) -> Splice:
        """New parameters come last and have defaults, so every other launch of the kernel keeps its meaning."""
        return self.module.append_parameters(self.kernel.node, parameters)

    @property
    def is_rewritable(self) -> bool:
        arguments = self.kernel.node.args
        simple = bool(arguments.args) and not (arguments.vararg or arguments.kwonlyargs)
        statements = [node for top in self.kernel.body for node in walk(top, ast.stmt)]
        return bool(self.tl) and simple and all(map(self.module.starts_its_line, statements))
