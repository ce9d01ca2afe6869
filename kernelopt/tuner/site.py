"""A launch in the text, beside what the profile saw of it."""

import ast
import functools
from collections.abc import Iterable

from kernelopt.jobs.records import Launch
from kernelopt.source.kernels import call_argument, indexed_calls, language_calls
from kernelopt.source.module import Located, Splice, names_in, stored_names, walk
from kernelopt.source.project import Project, Symbol, functions_around
from kernelopt.source.uses import Place, launches_of
from kernelopt.tuner.flow import is_name, lane_extent, only_definition
from kernelopt.tuner.helpers import Function, definitions, helpers_of


def _is_container(node: ast.expr) -> bool:
    built = isinstance(node, ast.Call) and is_name(node.func, "dict")
    return built or isinstance(node, ast.Dict | ast.List | ast.DictComp | ast.ListComp)


@functools.lru_cache(maxsize=64)
def _statements_of(scope: ast.AST) -> dict[ast.AST, ast.stmt]:
    return {node: statement for statement in walk(scope, ast.stmt) for node in ast.walk(statement)}


class Site:
    """`module` is the kernel's file and `caller` the launch's. They are often the same."""

    def __init__(self, project: Project, place: Place, seen: Launch) -> None:
        self.project, self.place, self.seen = project, place, seen
        self.symbol = Symbol(seen.path or "", seen.kernel)
        # Of two definitions under one name, the later is usually the one that holds.
        self.function = definitions(project, self.symbol)[-1]
        self.module, self.kernel = self.function.module, self.function.kernel
        self.caller = project.module(place.path)
        self.launch = indexed_calls(self.caller)[place.index].of(self.kernel)
        self._edited: dict[tuple[Splice, ...], Site] = {}

    def edited(self, splices: Iterable[Splice]) -> "Site":
        """The same launch, with the kernel's file edited. Many candidates share a rewrite, so it is parsed once."""
        key = tuple(splices)
        if key not in self._edited:
            project = self.project.with_modules({self.symbol.path: self.module.edited(key)})
            self._edited[key] = Site(project, self.place, self.seen)
        return self._edited[key]

    @functools.cached_property
    def others(self) -> list["Site"]:
        """The project's other launches of the kernel, as if each had made the launch that was seen."""
        places = launches_of(self.project, self.symbol)
        return [Site(self.project, place, self.seen) for place in places if place != self.place]

    @property
    def shares_a_file(self) -> bool:
        return self.place.path == self.symbol.path

    @property
    def autotune(self) -> ast.Call | None:
        """The decorator with the configs. A project's own counts where an autotuner was seen to choose among them."""
        return self.kernel.autotune if self.seen.config is None else self.kernel.configured_by

    @functools.cached_property
    def takes_arguments(self) -> bool:
        """Whether what is added to the launch reaches this kernel, and no other."""
        return self.place.launches_only(self.project, self.symbol)

    @functools.cached_property
    def tl(self) -> str:
        """How the kernel's file writes triton.language; empty if it has no name for it."""
        return self.module.spelling("triton.language") or ""

    @functools.cached_property
    def helpers(self) -> list[Function]:
        return helpers_of(self.project, self.function)

    @property
    def functions(self) -> list[Function]:
        """The kernel, then its helpers."""
        return [self.function, *self.helpers]

    def uses(self, *functions: str) -> bool:
        """Whether the kernel or a helper calls one of these functions of triton.language."""
        return any(language_calls(each.module, each.node, *functions) for each in self.functions)

    @functools.cached_property
    def extents(self) -> list[str]:
        """The constexpr parameters that give a block its shape."""
        found: set[str | None] = set()
        for each in self.functions:
            found.update(lane_extent(each.module, call) for call in walk(each.node, ast.Call))
            for function, position in (("make_block_ptr", 4), ("make_tensor_descriptor", 3)):
                for call in language_calls(each.module, each.node, function):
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
        return _statements_of(self.launch.launcher or self.caller.tree)[node]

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
        around = functions_around(self.caller, self.launch.call)
        return {name for each in around for name in (*stored_names(each), *(arg.arg for arg in walk(each, ast.arg)))}

    def is_unchanged_since(self, node: ast.expr, names: set[str]) -> bool:
        """Whether these variables are at the launch what they were before the node's statement."""
        launcher, call = self.launch.launcher or self.caller.tree, self.launch.call
        loops = (each for each in ast.walk(launcher) if isinstance(each, ast.For | ast.While))
        around: list[Located] = [
            call,
            *(loop for loop in loops if call in ast.walk(loop) and node not in ast.walk(loop)),
        ]
        start, stop = self.caller.start(self.statement_of(node)), max(map(self.caller.stop, around))
        stores = (name for name in walk(launcher, ast.Name) if name.id in names and not isinstance(name.ctx, ast.Load))
        return not any(start <= self.caller.start(name) < stop for name in stores)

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
