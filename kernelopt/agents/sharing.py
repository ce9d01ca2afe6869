"""Which definitions serve nothing but the launches that the workload makes, and so may be replaced."""

import collections
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernelopt.source.essence import Statement, statements
from kernelopt.source.project import Project, Symbol
from kernelopt.source.uses import uses_of
from kernelopt.targets.snapshot import Snapshot


@dataclass(frozen=True)
class Shown:
    """What the agents see of one file."""

    statements: tuple[Statement, ...]
    launchers: frozenset[str]
    own: set[str]  # the names that could be replaced, if nothing else used them


def replaceable(snapshot: Snapshot, project: Project, shown: Mapping[str, Shown]) -> dict[str, frozenset[str]]:
    """A launcher keeps its signature and what it hands back, so others may call it. Anything else may not be shared."""
    # A reply does not say which file a definition is for, so its name must.
    counts = collections.Counter(name for each in shown.values() for name in each.own)
    free = {Symbol(path, name) for path, each in shown.items() for name in each.own if counts[name] == 1}
    users = {
        symbol: list(_users(snapshot, project, symbol, shown))
        for symbol in free
        if symbol.name not in shown[symbol.path].launchers
    }
    while shared := {each for each in free if any(not user or not user <= free for user in users.get(each, ()))}:
        free -= shared
    return {path: frozenset(symbol.name for symbol in free if symbol.path == path) for path in shown}


def _users(snapshot: Snapshot, project: Project, symbol: Symbol, shown: Mapping[str, Shown]) -> Iterator[set[Symbol]]:
    """For each statement that uses it, what that defines: nothing, where it is not a definition that is shown."""
    for each in statements(project.module(symbol.path).text):
        if symbol.name in each.uses:
            yield {Symbol(symbol.path, name) for name in each.binds}
    for path, uses in uses_of(project, symbol).items():
        if path == symbol.path:
            continue
        if path not in shown or not uses:
            yield set()
            continue
        for use in uses:
            around = (each for each in shown[path].statements if each.first_line <= use.lineno <= each.last_line)
            yield {Symbol(path, name) for each in around for name in each.binds}
    # It may also be fetched by its name as a string.
    word = re.compile(rb"\b" + re.escape(symbol.name.encode()) + rb"\b")
    for path, imported in snapshot.imports.items():
        if symbol.path in imported and path not in shown and word.search(snapshot.contents[path]):
            yield set()
