"""A file and what it imports at one moment, and whether a kernel's code has changed between two such moments."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source import essence
from kernelopt.source.encoding import changed_spans, decode_source, encoding_of, split_lines
from kernelopt.source.entries import CONVENTIONAL, has_inputs
from kernelopt.source.module import Module
from kernelopt.targets.base import Request
from kernelopt.targets.change import Change, Side, compare
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.trees import Tree

Essence = dict[str, list[str]]


@dataclass(frozen=True)
class Version:
    """Paths start at the project's root. The methods raise if a text does not parse."""

    file: str
    workload: str
    texts: dict[str, str]

    @property
    def text(self) -> str:
        return self.texts[self.file]

    @property
    def has_workload(self) -> bool:
        return has_inputs(Module(self.texts[self.workload]))

    def with_text(self, text: str) -> "Version":
        return dataclasses.replace(self, texts=self.texts | {self.file: text})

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
        names = {*WORKLOAD_NAMES, *CONVENTIONAL, "Model", *essence.users(self.text, kernel)}
        for path in self.texts.keys() - {self.file}:
            names.update(*(each.uses for each in essence.statements(self.texts[path])))
        own = {self.file: essence.needed(self.text, names)}
        found = {path: own.get(path) or essence.statements(text) for path, text in self.texts.items()}
        return {path: [each.essence for each in parts] for path, parts in found.items()}

    def restored(self, earlier: "Version", kernel: str) -> dict[str, str]:
        """The files that change if the kernel's code, and no other, goes back to the earlier version."""
        found = {}
        for path in self.texts.keys() & earlier.texts.keys():
            lines, old = split_lines(self.texts[path]), split_lines(earlier.texts[path])
            mine, theirs = (
                {line for each in side._parts(path, kernel) for line in range(each.first_line - 1, each.last_line)}
                for side in (self, earlier)
            )
            shift = len(old) - len(lines)
            for start, stop, replacement in reversed(list(changed_spans(lines, old))):
                shift -= len(replacement) - (stop - start)
                if mine & {*range(start, stop)} or theirs & {*range(start + shift, start + shift + len(replacement))}:
                    lines[start:stop] = replacement
            if (text := "".join(lines)) != self.texts[path]:
                found[path] = text
        return found

    def _parts(self, path: str, kernel: str) -> list[essence.Statement]:
        if path == self.file:
            return essence.needed(self.text, essence.users(self.text, kernel))
        if path == self.workload:
            return []
        others = (each for other in self.texts.keys() - {path} for each in essence.statements(self.texts[other]))
        return essence.needed(self.texts[path], set().union(*(each.uses for each in others)))


def origin(root: Path, path: str) -> Path:
    return Path(os.path.normpath(root / path))


def relative(root: Path, file: Path) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def take_version(request: Request, root: Path) -> Version:
    file, workload = request.file.resolve(), (request.workload or request.file).resolve()
    gathering = Gathering([file, workload], root, Tree(request.unsaved), imports_only=True)
    modules = sorted(each for each in gathering.imported_by(file, workload) if each.suffix != ".so")
    texts = {relative(root, each): decode_source(gathering.code[each], each.name) for each in modules}
    return Version(relative(root, file), relative(root, workload), texts)


def change_from(earlier: Version, later: Version, root: Path) -> Change:
    """Both sides get the earlier workload."""
    files = [origin(root, path) for path in (earlier.file, earlier.workload)]
    old, new = (Gathering(files, root, Tree(_contents(each, root))) for each in (earlier, later))
    old.add(filter(old.tree.has, new.files()))
    moves = {each: each if new.tree.has(each) else None for each in (*old.files(), *new.files())}
    return compare(Side(old, old.loaded_by(*files)), Side(new, new.loaded_by(*files)), files[0], moves, {})


def _contents(version: Version, root: Path) -> dict[Path, bytes]:
    try:
        return {origin(root, path): text.encode(encoding_of(text.encode())) for path, text in version.texts.items()}
    except (SyntaxError, UnicodeError) as error:
        raise KernelOptError(f"a file's text does not fit its coding line: {error}") from error
