"""The dtype in which a row-wise kernel's reduction can be summed up over a loop.

A variable keeps one dtype through a loop, so it must be at least as wide as the value under every flag and input.
"""

import ast

from kernelopt.source.kernels import call_argument, language_call
from kernelopt.source.module import walk
from kernelopt.tuner.flow import cast_parts
from kernelopt.tuner.helpers import called, helpers_of
from kernelopt.tuner.pointers import is_required
from kernelopt.tuner.rowwise import FLOAT_ONLY
from kernelopt.tuner.site import Site

# Where a value's dtype comes from: these, or the name of a pointer or of a constexpr that is a dtype.
SINGLE, DOUBLE, UNKNOWN = "<float32 or less>", "<float64>", "<unknown>"
FLOATS = {"float16": SINGLE, "bfloat16": SINGLE, "float32": SINGLE, "float64": DOUBLE}
Origins = frozenset[str]


def accumulator_types(site: Site, reductions: list[ast.Call]) -> dict[ast.Call, str] | None:
    """Each as an expression for the kernel; None if one cannot be told."""
    reader = _Reader(site)
    absent = [name for name, value in site.seen.arguments.items() if value is None]
    reader.statements(site.kernel.body, {name: frozenset([name]) for name in (*site.itemsizes, *absent)})
    found = {call: text for call in reductions if (text := _spelled(site, reader.origins[call]))}
    return found if len(found) == len(reductions) else None


def _spelled(site: Site, origins: Origins) -> str | None:
    tl, given = site.tl, sorted(origins - {SINGLE, DOUBLE})
    if origins == {SINGLE}:
        return f"{tl}.float32"
    if origins == {DOUBLE}:
        return f"{tl}.float64"
    # Integers must be summed as integers, and only such functions show that the input has none.
    if not given or DOUBLE in origins or not site.uses(*FLOAT_ONLY):
        return None
    if not all(name in site.kernel.constexprs or is_required(site, name) for name in given):
        return None
    dtypes = (name if name in site.kernel.constexprs else f"{name}.dtype.element_ty" for name in given)
    return f"{tl}.float64 if {' or '.join(f'{dtype} == {tl}.float64' for dtype in dtypes)} else {tl}.float32"


class _Reader:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.origins: dict[ast.AST, Origins] = {}

    def statements(self, body: list[ast.stmt], names: dict[str, Origins]) -> None:
        for statement in body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    names[name] = self._of(value, names)
                case ast.AugAssign(target=ast.Name(id=name), value=value):
                    names[name] = self._of(value, names) | names.get(name, frozenset())
                case ast.If(body=then, orelse=otherwise):
                    one, other = dict(names), dict(names)
                    self.statements(then, one)
                    self.statements(otherwise, other)
                    names.update({name: one.get(name, frozenset()).union(other.get(name, ())) for name in one | other})

    def _of(self, node: ast.AST | None, names: dict[str, Origins]) -> Origins:
        if node is None or isinstance(node, ast.Compare):
            return frozenset()
        if isinstance(node, ast.Name):
            return names.get(node.id, frozenset())
        module = self._site.module
        if (origin := module.origin(node)) is not None:
            kind = FLOATS.get(origin.removeprefix("triton.language."))
            return frozenset([kind] if kind else [])
        if cast := cast_parts(module, node):
            return self._of_dtype(cast[1], names)
        if isinstance(node, ast.Call) and language_call(module, node) == "load":
            return self._of(call_argument(node, 0, "pointer"), names) or frozenset([UNKNOWN])
        parts = list(ast.iter_child_nodes(node))
        self.origins[node] = frozenset().union(self._of_helpers(node), *(self._of(part, names) for part in parts))
        return self.origins[node]

    def _of_helpers(self, node: ast.AST) -> Origins:
        """The float types that a called helper names, or one that it calls in turn."""
        project = self._site.project
        direct = called(project, self._site.function, node.func) if isinstance(node, ast.Call) else []
        helpers = [*direct, *(inner for helper in direct for inner in helpers_of(project, helper))]
        named = (each.module.origin(part) or "" for each in helpers for part in walk(each.node, ast.Attribute))
        return frozenset(filter(None, (FLOATS.get(name.removeprefix("triton.language.")) for name in named)))

    def _of_dtype(self, dtype: ast.expr, names: dict[str, Origins]) -> Origins:
        if isinstance(dtype, ast.Name) and dtype.id in self._site.kernel.constexprs:
            return frozenset([dtype.id])
        found = self._of(dtype, names)
        return found if found or self._site.module.origin(dtype) else frozenset([UNKNOWN])
