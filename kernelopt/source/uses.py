"""Where in a project a definition is used, and where a kernel is launched, under whatever name."""

import ast
import functools
from dataclasses import dataclass

from kernelopt.jobs.records import Launch
from kernelopt.source.kernels import indexed_calls
from kernelopt.source.module import Module, stored_names, walk
from kernelopt.source.project import Project, Symbol


@dataclass(frozen=True, order=True)
class Place:
    """A call of the form `name[grid](...)`."""

    path: str
    index: int  # among the file's

    def call(self, project: Project) -> ast.Call:
        return indexed_calls(project.module(self.path))[self.index].call

    def launches_only(self, project: Project, kernel: Symbol) -> bool:
        """False where the name may stand for another kernel too, or for something made from this one."""
        return project.meanings(self.path, indexed_calls(project.module(self.path))[self.index].callee) == {kernel}


@functools.lru_cache(maxsize=256)
def uses_of(project: Project, symbol: Symbol) -> dict[str, list[ast.expr]]:
    """By file, each expression that can stand for it. A file that only imports it is listed with none."""
    exported, found = [symbol.name], dict[str, list[ast.expr]]()
    for name in exported:  # it grows as it is read
        for path in project.mentioning(name):
            module = project.module(path)
            names = _with_aliases(module, name)
            spelled = (node for node in walk(module.tree, ast.expr) if _word(node) in names)
            uses = [node for node in spelled if symbol in project.meanings(path, node)]
            held = [each for each in names if symbol in project.member(path, each)]
            if uses or held:
                found[path] = list(dict.fromkeys([*found.get(path, ()), *uses]))
            exported += [each for each in held if each not in exported]
    return found


def _word(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=word, ctx=ast.Load()) | ast.Attribute(attr=word, ctx=ast.Load()):
            return word
    return None


def _with_aliases(module: Module, name: str) -> list[str]:
    """And the names that the file may give to the same thing."""
    names = [name]
    for each in names:  # it grows as it is read
        names += sorted({alias for alias, words in _naming(module) if each in words}.difference(names))
    return names


@functools.lru_cache(maxsize=256)
def _naming(module: Module) -> list[tuple[str, set[str | None]]]:
    """Each name that is imported or assigned, with the words that it is made from."""
    found: list[tuple[str, set[str | None]]] = []
    for node in ast.walk(module.tree):
        if isinstance(node, ast.alias) and node.asname:
            found.append((node.asname, {node.name}))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            found += [(name, set(map(_word, ast.walk(node.value)))) for name in stored_names(node)]
    return found


def launches_of(project: Project, kernel: Symbol) -> list[Place]:
    """Each that can be of this kernel, `kernel.fn[grid](...)` included. Those in its own file come first."""
    found = [
        Place(path, index)
        for path, uses in uses_of(project, kernel).items()
        for index, each in enumerate(indexed_calls(project.module(path)))
        if any(node in uses for node in ast.walk(each.callee))
    ]
    return sorted(found, key=lambda place: (place.path != kernel.path, place))


def places_of(project: Project, launch: Launch) -> list[Place]:
    """Where the text makes a launch that was seen: one place, or all that it may have come from."""
    if launch.path not in project.contents or launch.path is None:
        return []
    known = launches_of(project, Symbol(launch.path, launch.kernel))
    calls = indexed_calls(project.module(launch.caller)) if launch.caller in project.contents and launch.caller else []
    here = [
        Place(launch.caller or "", index)
        for index, each in enumerate(calls)
        if each.call.lineno <= launch.line <= (each.call.end_lineno or 0)
    ]
    # A list of configs can be edited without knowing which of the launches was made.
    return [place for place in here if place in known] or here or (known if launch.config is not None else [])
