"""The part of a file that the agents see, and which of its definitions they may replace."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from kernelopt.jobs.records import WORKLOAD_NAMES, Launch
from kernelopt.source.essence import Statement, statements
from kernelopt.source.kernels import find_kernels
from kernelopt.source.module import Module
from kernelopt.targets.triton import TritonTarget


@dataclass(frozen=True)
class Excerpt:
    module: Module
    shown: tuple[Statement, ...]
    editable: frozenset[str]

    @property
    def text(self) -> str:
        lines, parts, end = self.module.lines, [], 0
        for each in self.shown:
            parts += ["\n" * min(each.first_line - end - 1, 2), *lines[max(each.first_line - 1, end) : each.last_line]]
            end = each.last_line
        return "".join(parts).strip("\n")

    @property
    def read_only(self) -> list[str]:
        """Its own definitions that other code uses too."""
        names = {name for each in self.shown for name in each.binds}
        return sorted(names - self.editable - self.module.imports.keys())


def kernels_in(target: TritonTarget, module: Module) -> tuple[str, ...]:
    """Of a version of the target's file, those that may be edited: the target's own, and any that were added."""
    others = {kernel.name for kernel in find_kernels(target.module)} - set(target.kernels)
    return tuple(kernel.name for kernel in find_kernels(module) if kernel.name not in others)


def excerpt(target: TritonTarget, module: Module, launches: Iterable[Launch]) -> Excerpt:
    """The kernels that the workload launches, their launchers, and all in the file that those use."""
    path, kernels, everything = target.subject.path, kernels_in(target, module), statements(module.text)
    ours = [launch for launch in launches if launch.path == path and launch.kernel in kernels]
    lines = {launch.line for launch in ours if launch.caller == path}
    launchers = [each for each in everything if any(each.first_line <= line <= each.last_line for line in lines)]
    launcher_names = {name for each in launchers for name in each.binds}
    unlaunched = _kernels_of_launchers(module, launchers) - {launch.kernel for launch in ours}
    wanted = launcher_names | {launch.kernel for launch in ours}
    while True:
        shown = [each for each in everything if each in launchers or _binds(module, each) & wanted]
        if (more := wanted.union(*(each.uses for each in shown)) - unlaunched) == wanted:
            break
        wanted = more
    own = {name for each in shown for name in each.binds} - module.imports.keys() - set(WORKLOAD_NAMES)
    own -= {kernel.name for kernel in find_kernels(module)} - set(kernels) & {launch.kernel for launch in launches}
    return Excerpt(module, tuple(shown), frozenset(_unshared(target, everything, own, launcher_names)))


def _binds(module: Module, statement: Statement) -> set[str]:
    """Also what an `if` or a `try` at the top level imports or assigns."""
    if statement.binds:
        return set(statement.binds)
    node = next(node for node in module.tree.body if node.lineno >= statement.first_line)
    aliases = {each.asname or each.name for each in ast.walk(node) if isinstance(each, ast.alias)}
    return aliases | {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}


def _kernels_of_launchers(module: Module, launchers: list[Statement]) -> set[str]:
    return {kernel.name for kernel in find_kernels(module)} & {name for each in launchers for name in each.uses}


def _unshared(target: TritonTarget, everything: Iterable[Statement], own: set[str], launchers: set[str]) -> set[str]:
    """A launcher keeps its signature and what it hands back, so others may call it. Anything else may not be shared."""
    elsewhere = [content for path, content in target.snapshot.contents.items() if _may_import(target, path)]
    free = {name for name in own if name in launchers or not any(_mentions(each, name) for each in elsewhere)}
    while shared := {
        name
        for name in free - launchers
        for each in everything
        if name in each.uses and not (each.binds and each.binds <= free)
    }:
        free -= shared
    return free


def _may_import(target: TritonTarget, path: str) -> bool:
    return target.subject.path in target.snapshot.imports.get(path, ()) and path != target.subject.path


def _mentions(content: bytes, name: str) -> bool:
    return re.search(rb"\b" + re.escape(name.encode()) + rb"\b", content) is not None
