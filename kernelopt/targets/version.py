"""A file and what it imports at one moment, and whether a kernel's code has changed between two such moments."""

import ast
import dataclasses
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source import essence
from kernelopt.source.encoding import decode_source, encoding_of, split_lines
from kernelopt.source.entries import CONVENTIONAL, has_inputs
from kernelopt.source.essence import Statement
from kernelopt.source.merge import moved_lines
from kernelopt.source.module import Module
from kernelopt.system.spelling import relative_path
from kernelopt.targets.base import Request
from kernelopt.targets.change import Change, Side, compare
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.links import files_of
from kernelopt.targets.recorded import callers
from kernelopt.targets.trees import Tree

Essence = dict[str, list[str]]


@dataclass(frozen=True)
class Version:
    """Paths start at the project's root. The methods raise if a text does not parse."""

    file: str
    workload: str
    texts: dict[str, str]
    callers: tuple[str, ...] = ()  # the files that recorded calls start in

    @property
    def text(self) -> str:
        return self.texts[self.file]

    @property
    def has_workload(self) -> bool:
        return bool(self.callers) or has_inputs(Module(self.texts[self.workload]))

    def require_parsed(self) -> None:
        for text in self.texts.values():
            essence.statements(text)

    def with_text(self, text: str) -> "Version":
        return self.with_texts({self.file: text})

    def with_texts(self, texts: dict[str, str]) -> "Version":
        return dataclasses.replace(self, texts=self.texts | texts)

    def without(self, path: str) -> "Version":
        return dataclasses.replace(self, texts={each: text for each, text in self.texts.items() if each != path})

    def reread(self, root: Path, read: Callable[[Path], str]) -> "Version":
        """The same files now. A new import shows as a change of the file that makes it."""
        return dataclasses.replace(self, texts={path: read(origin(root, path)) for path in self.texts})

    def of_kernel(self, kernel: str) -> Essence:
        """The kernel, its launchers, and all that they use."""
        return {path: [each.essence for each in self._parts(path, kernel)] for path in self.texts}

    def of_definition(self, name: str) -> list[str]:
        return [each.essence for each in essence.statements(self.text) if name in each.binds]

    def of_run(self, kernel: str) -> Essence:
        """The same with the workload and the entry: all that a verdict or a time depends on."""
        return self._of_run(essence.users(self.text, kernel))

    def of_edit(self, kernel: str, baseline: "Version") -> Essence:
        """The same after an edit, whose launchers may now use other kernels, or reach this one through a helper."""
        return self._of_run(essence.users(self.text, kernel) | essence.users(baseline.text, kernel))

    def in_use_for(self, kernel: str, baseline: "Version") -> set[str]:
        """The names that the baseline's launchers of the kernel now rest on."""
        names = essence.users(baseline.text, kernel) - {kernel}
        for path in baseline.texts.keys() & self.texts.keys() - {self.file}:
            if self.texts[path] != baseline.texts[path]:
                names.update(*(each.uses for each in essence.statements(self.texts[path])))
        return set[str]().union(*(each.binds for each in essence.needed(self.text, names)))

    def _of_run(self, launchers: set[str]) -> Essence:
        names = {*WORKLOAD_NAMES, *CONVENTIONAL, "Model", *launchers}
        for path in self.texts.keys() - {self.file}:
            names.update(*(each.uses for each in essence.statements(self.texts[path])))
        own = {self.file: essence.needed(self.text, names)}
        found = {path: own.get(path) or essence.statements(text) for path, text in self.texts.items()}
        return {path: [each.essence for each in parts] for path, parts in found.items()}

    def restored(self, earlier: "Version", kernel: str) -> dict[str, str]:
        """The files that change if the kernel's code, and no other, goes back to the earlier version."""
        reverts = {
            path: _Revert(
                self.texts[path], earlier.texts[path], self._parts(path, kernel), earlier._parts(path, kernel)
            )
            for path in self.texts.keys() & earlier.texts.keys()
        }
        # A name that is new since then stays if it launches the kernel, or if code that stays uses it.
        wanted, size = essence.users(self.text, kernel), 0
        while size < (size := len(wanted)):
            for path, text in self.texts.items():
                staying = reverts[path].staying(wanted) if path in reverts else essence.statements(text)
                wanted.update(*(each.uses for each in staying))
        return {path: text for path, each in reverts.items() if (text := each.text(wanted)) != self.texts[path]}

    def with_kernel_of(self, other: "Version", kernel: str) -> "Version":
        return dataclasses.replace(self, texts=other.texts | self.texts | self.restored(other, kernel))

    def _parts(self, path: str, kernel: str) -> list[Statement]:
        if path == self.file:
            return essence.needed(self.text, essence.users(self.text, kernel))
        if path == self.workload:
            return []
        helpers = tuple(text for other, text in self.texts.items() if other not in (self.file, self.workload))
        return essence.needed(self.texts[path], _names_used(self.text, helpers, kernel))


@functools.lru_cache(maxsize=64)
def _names_used(text: str, helpers: tuple[str, ...], kernel: str) -> frozenset[str]:
    """Those that a kernel and its launchers may take from the other files."""
    names = {kernel}.union(*(each.uses for each in essence.needed(text, essence.users(text, kernel))))
    names.update(*(essence.users(helper, name) for helper in helpers for name in essence.users(text, kernel)))
    size = 0
    while size < (size := len(names)):
        names.update(*[each.uses for helper in helpers for each in essence.needed(helper, names)])
    return frozenset(names)


class _Revert:
    """Takes back whole statements: a diff of lines would take new code beside them too."""

    def __init__(self, text: str, earlier: str, mine: list[Statement], theirs: list[Statement]) -> None:
        self._lines, self._old_lines = (split_lines(each.removesuffix("\n") + "\n") for each in (text, earlier))
        self._text, self._now, self._old = text, _by_line(text), _by_line(earlier)
        self._pairs = _counterparts(self._old, self._now)
        self._theirs = _holding(self._old, theirs)
        changed = {now for old, now in self._pairs.items() if old in self._theirs and old.essence != now.essence}
        self._going = changed | (_holding(self._now, mine) - {*self._pairs.values()})
        self._known = frozenset[str]().union(*(each.binds for each in self._old))

    def staying(self, wanted: set[str]) -> list[Statement]:
        return [each for each in self._now if each not in self._going or (each.binds - self._known) & wanted]

    def text(self, wanted: set[str]) -> str:
        going, lines = {*self._now} - {*self.staying(wanted)}, ["", *self._lines]  # so that they count from 1
        for each in going:
            first = each.first_line if each in self._pairs.values() else _with_gap(self._lines, each)
            lines[first : each.last_line + 1] = [""] * (each.last_line + 1 - first)
        place = self._now[0].first_line - 1 if self._now else len(self._lines)
        for old in self._old:
            now = self._pairs.get(old)
            place = now.last_line if now else place
            if old in self._theirs and (now is None or now in going or old.binds - now.binds):
                first = old.first_line if now else _with_gap(self._old_lines, old)
                lines[place] += "".join(self._old_lines[first - 1 : old.last_line])
        return self._text if lines[1:] == self._lines and not lines[0] else "".join(lines)


def _by_line(text: str) -> list[Statement]:
    """Statements that share a line count as one."""
    found: list[Statement] = []
    for each in essence.statements(text):
        if found and found[-1].last_line == each.first_line:
            one = found.pop()
            binds, uses = one.binds | each.binds, one.uses | each.uses
            each = Statement(one.first_line, each.last_line, binds, uses, one.essence + each.essence)
        found.append(each)
    return found


def _holding(statements: list[Statement], parts: list[Statement]) -> set[Statement]:
    starts = {each.first_line for each in parts}
    return {each for each in statements if not starts.isdisjoint(range(each.first_line, each.last_line + 1))}


def _counterparts(old: list[Statement], now: list[Statement]) -> dict[Statement, Statement]:
    """The same code, or else another definition of the same name."""
    pairs, left = {}, list(now)
    for exact in (True, False):
        for one in old:
            alike = (each for each in left if (one.essence == each.essence if exact else one.binds & each.binds))
            if one not in pairs and (other := next(alike, None)):
                pairs[one] = other
                left.remove(other)
    return pairs


def _with_gap(lines: list[str], statement: Statement) -> int:
    """The first of the blank lines above it."""
    first = statement.first_line
    while first > 1 and not lines[first - 2].strip():
        first -= 1
    return first


@functools.lru_cache(maxsize=32)
def followed_lines(old: str, new: str) -> dict[int, int]:
    """Lines from 1, to where their code now is, through comments and formatting. Raises if a text does not parse."""
    found: dict[int, int] = {}
    if old != new:
        before, after = _expressions(old), _expressions(new)
        pairs = [pair for code in before.keys() & after.keys() for pair in zip(before[code], after[code], strict=False)]
        # Inner nodes come last and count most. The line of a call in a chain is that of its method's name.
        for one, other in pairs:
            found[one.lineno] = other.lineno
        for one, other in pairs:
            if isinstance(one, ast.Attribute) and one.end_lineno != one.lineno:
                found[one.end_lineno or one.lineno] = other.end_lineno or other.lineno
    return {line + 1: place + 1 for line, place in moved_lines(old, new).items()} | found


def _expressions(text: str) -> dict[str, list[ast.expr]]:
    """By the essence of their top-level statement. Docstrings are no part of that, so constants are left out."""
    ends = {each.last_line: each.essence for each in essence.statements(text)}
    return {
        ends[node.end_lineno]: [
            each for each in ast.walk(node) if isinstance(each, ast.expr) and not isinstance(each, ast.Constant)
        ]
        for node in Module(text).tree.body
        if node.end_lineno in ends
    }


def origin(root: Path, path: str) -> Path:
    return Path(os.path.normpath(root / path))


def relative(root: Path, file: Path) -> str:
    return relative_path(file, root)


def take_version(request: Request, root: Path) -> Version:
    file, workload = files_of(request, root)
    recorded = callers(request, root)
    gathering = Gathering([file, workload, *recorded], root, Tree(request.unsaved), imports_only=True)
    modules = sorted(each for each in gathering.imported_by(file, workload, *recorded) if each.suffix != ".so")
    texts = {relative(root, each): decode_source(gathering.code[each], each.name) for each in modules}
    return Version(
        relative(root, file), relative(root, workload), texts, tuple(relative(root, each) for each in recorded)
    )


def change_from(earlier: Version, later: Version, root: Path) -> Change:
    """Both sides get the earlier workload."""
    files = [origin(root, path) for path in (earlier.file, earlier.workload, *later.callers)]
    old, new = (Gathering(files, root, Tree(_contents(each, root))) for each in (earlier, later))
    old.add(filter(old.tree.has, new.files()))
    moves = {each: each if new.tree.has(each) else None for each in (*old.files(), *new.files())}
    return compare(Side(old, old.loaded_by(*files)), Side(new, new.loaded_by(*files)), files[0], moves, {})


def _contents(version: Version, root: Path) -> dict[Path, bytes]:
    try:
        return {origin(root, path): text.encode(encoding_of(text.encode())) for path, text in version.texts.items()}
    except (SyntaxError, UnicodeError) as error:
        raise KernelOptError(f"a file's text does not fit its coding line: {error}") from error
