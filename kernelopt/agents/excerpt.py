"""The parts of the project that the agents see, and which of their definitions they may replace."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelopt.agents.sharing import Shown, replaceable
from kernelopt.jobs.records import WORKLOAD_NAMES, Files, Launch
from kernelopt.source.entries import kernel_names
from kernelopt.source.essence import Statement, statements
from kernelopt.source.helion import callers
from kernelopt.source.module import Module
from kernelopt.source.pinning import helper_names
from kernelopt.source.project import Project, Symbol
from kernelopt.source.uses import launches_of, places_of, uses_of
from kernelopt.targets.triton import TritonTarget


@dataclass(frozen=True)
class Part:
    """Of one file."""

    path: str
    module: Module
    shown: tuple[Statement, ...]
    editable: frozenset[str]
    launchers: frozenset[str]

    @property
    def text(self) -> str:
        lines, parts, end = self.module.lines, [], 0
        for each in self.shown:
            parts += ["\n" * min(each.first_line - end - 1, 2), *lines[max(each.first_line - 1, end) : each.last_line]]
            end = each.last_line
        return "".join(parts).strip("\n")

    @property
    def defined(self) -> set[str]:
        return {name for each in self.shown for name in each.binds} - self.module.imports.keys()


@dataclass(frozen=True)
class Excerpt:
    project: Project
    parts: tuple[Part, ...]  # the kernels' file, then the others that launch them

    @property
    def text(self) -> str:
        if len(self.parts) == 1:
            return self.parts[0].text
        return "\n\n\n".join(f"# In {part.module.name}:\n{part.text}" for part in self.parts)

    @property
    def editable(self) -> frozenset[str]:
        return frozenset().union(*(part.editable for part in self.parts))

    @property
    def read_only(self) -> list[str]:
        """Its own definitions that other code uses too."""
        return sorted({name for part in self.parts for name in part.defined - part.editable})


def kernels_in(target: TritonTarget, module: Module) -> tuple[str, ...]:
    """Of a version of the target's file, those that may be edited: the target's own, and any that were added."""
    others = set(kernel_names(target.module)) - set(target.kernels)
    return tuple(name for name in kernel_names(module) if name not in others)


def excerpt(target: TritonTarget, overlay: Files, launches: Sequence[Launch]) -> Excerpt:
    """The kernels that the workload launches, their launchers, and all that those use from their own files."""
    project, home = target.project(overlay), target.subject.path
    kernels = kernels_in(target, project.module(home))
    ours = [launch for launch in launches if launch.path == home and launch.kernel in kernels]
    lines = [line for launch in ours for line in _launching_lines(project, launch)]
    lines += _entry_around_helion(target, project.module(home), ours)
    shown = {}
    for path in dict.fromkeys([home, *sorted(path for path, _ in lines)]):
        module, launched = project.module(path), {launch.kernel for launch in ours if path == home}
        launchers = [each for each in statements(module.text) if any(_holds(each, n) for at, n in lines if at == path)]
        found = _needed(module, launchers, launched)
        own = {name for each in found for name in each.binds} - module.imports.keys() - set(WORKLOAD_NAMES)
        others = set(kernel_names(module))
        if path == home:
            others = (others - set(kernels)) & {launch.kernel for launch in launches}
            others |= _launched_unseen(project, home, ours)
        shown[path] = Shown(found, frozenset().union(*(each.binds for each in launchers)), own - others)
    free = replaceable(target.snapshot, project, shown)
    parts = (
        Part(path, project.module(path), each.statements, free[path], each.launchers) for path, each in shown.items()
    )
    return Excerpt(project, tuple(parts))


def _holds(statement: Statement, line: int) -> bool:
    return statement.first_line <= line <= statement.last_line


def _launching_lines(project: Project, launch: Launch) -> Iterator[tuple[str, int]]:
    """Another file's function that launches whatever it is given is not this kernel's launcher."""
    places = places_of(project, launch)
    path, line = (places[0].path, places[0].call(project).lineno) if len(places) == 1 else (launch.caller, launch.line)
    uses = uses_of(project, Symbol(launch.path or "", launch.kernel)).get(path or "", [])
    if path and (path == launch.path or uses):
        around = [each for each in statements(project.module(path).text) if _holds(each, line)]
        if path == launch.path or any(_holds(each, use.lineno) for each in around for use in uses):
            yield path, line


def _entry_around_helion(target: TritonTarget, module: Module, launches: Sequence[Launch]) -> list[tuple[str, int]]:
    """A Helion kernel launches itself, but only its caller can split it in two, or fuse it with another."""
    path, entry = target.subject.entry_path, target.subject.entry
    if path != target.subject.path or not any(
        each.helion and entry in callers(module, each.kernel) for each in launches
    ):
        return []
    return [(path, each.first_line) for each in statements(module.text) if entry in each.binds]


def _launched_unseen(project: Project, path: str, launches: Sequence[Launch]) -> set[str]:
    """The kernels that also have a launch which the workload does not make, and which no gate would try."""
    found = set()
    for name in {launch.kernel for launch in launches}:
        certain = (places_of(project, launch) for launch in launches if launch.kernel == name)
        if set(launches_of(project, Symbol(path, name))) - {places[0] for places in certain if len(places) == 1}:
            found.add(name)
    return found


def _needed(module: Module, launchers: list[Statement], kernels: set[str]) -> tuple[Statement, ...]:
    """These launchers and kernels and what they use, short of the launchers' other kernels."""
    used = {name for each in launchers for name in each.uses}
    unlaunched = (set(kernel_names(module)) & used - kernels) | helper_names(module)
    wanted = kernels.union(*(each.binds for each in launchers))
    while True:
        shown = [each for each in statements(module.text) if each in launchers or _binds(module, each) & wanted]
        if (more := wanted.union(*(each.uses for each in shown)) - unlaunched) == wanted:
            return tuple(shown)
        wanted = more


def _binds(module: Module, statement: Statement) -> set[str]:
    """Also what an `if` or a `try` at the top level imports or assigns."""
    if statement.binds:
        return set(statement.binds)
    node = next(node for node in module.tree.body if node.lineno >= statement.first_line)
    aliases = {each.asname or each.name for each in ast.walk(node) if isinstance(each, ast.alias)}
    return aliases | {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
