"""Writes a new grid: where it is defined if that serves this launch alone, else as a copy at the launch."""

import ast
from collections.abc import Collection, Mapping, Sequence

from kernelopt.source.module import Splice, names_in, walk
from kernelopt.tuner.grid import intermediates, is_read_once
from kernelopt.tuner.site import Site


class GridEdit:
    """`needs` are the variables that the new text reads, and `changing` the nodes that get new text."""

    def __init__(self, site: Site, changing: Collection[ast.expr], needs: set[str], as_copy: bool) -> None:
        self._site, self._grid = site, site.resolved(site.launch.grid)
        self._variables = _leading_to(intermediates(site, self._grid), changing)
        written = site.launch.grid
        definitions = [*self._variables.values(), *([self._grid] if self._grid is not written else [])]
        shared = self._grid is not written and isinstance(written, ast.Name) and not is_read_once(site, written)
        self._in_place = not (shared or as_copy) and all(_can_read(site, each, needs) for each in definitions)
        places = [written, *definitions] if self._in_place else [written]
        self.first_statement = site.statement_of(min(places, key=site.caller.start))

    def with_texts(self, texts: Mapping[ast.expr, str]) -> list[Splice]:
        module = self._site.caller
        if self._in_place:
            return [module.replace(node, text) for node, text in texts.items()]
        return [module.replace(self._site.launch.grid, self._copy(self._grid, texts))]

    def with_axes(self, axes: Sequence[str]) -> list[Splice]:
        place = self._grid if self._in_place else self._site.launch.grid
        return [self._site.caller.replace(place, f"({', '.join(axes)}{',' * (len(axes) == 1)})")]

    def _copy(self, top: ast.expr, texts: Mapping[ast.expr, str]) -> str:
        module, splices = self._site.caller, []
        for node in walk(top, ast.expr):
            if node in texts:
                splices.append(module.replace(node, texts[node]))
            elif isinstance(node, ast.Name) and (definition := self._variables.get(node)):
                text = self._copy(definition, texts)
                splices.append(module.replace(node, text if isinstance(definition, ast.Call) else f"({text})"))
        return module.source(top, splices)


def _leading_to(variables: dict[ast.Name, ast.expr], changing: Collection[ast.expr]) -> dict[ast.Name, ast.expr]:
    """Those whose value changes. Each is listed before the ones that it is made from."""
    found: dict[ast.Name, ast.expr] = {}
    for name, definition in reversed(variables.items()):
        if name not in changing and any(node in changing or node in found for node in ast.walk(definition)):
            found[name] = definition
    return found


def _can_read(site: Site, definition: ast.expr, needs: set[str]) -> bool:
    """Whether the variables are at the definition what they are at the launch, with no check of them in between."""
    if not needs:
        return True
    above, launch = site.statement_of(definition), site.statement_of(site.launch.call)
    checked = any(
        above.lineno < branch.lineno < launch.lineno and names_in(branch.test) & needs
        for branch in walk(site.launch.launcher or launch, ast.If)
    )
    return not checked and above.col_offset <= launch.col_offset and site.is_unchanged_since(definition, needs)
