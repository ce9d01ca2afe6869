"""Finds the files that a target needs: its own, their packages, and what they import or name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kernelopt.settings import project_root
from kernelopt.targets.imports import INSTALLED, imported_files, reachable
from kernelopt.targets.trees import Tree

CODE_SUFFIXES = (".py", ".so")
# Other files (configs, tables) travel too, the smallest first, up to this many bytes in all.
DATA_BYTES = 8 << 20
FILE_NAME = re.compile(rb"""["'](\w[\w-]{0,80}(?:/\w[\w-]{0,80}){0,3}\.\w{1,12})["']""")


class Gathering:
    """Imports are looked for beside the given files, then in the project's root, then in any further roots."""

    def __init__(
        self,
        files: Sequence[Path],
        project: Path,
        tree: Tree,
        more_roots: Sequence[Path] = (),
        imports_only: bool = False,
    ) -> None:
        self.project, self.tree, self._given, self._imports_only = project, tree, files, imports_only
        beside = [tree.import_root(file) for file in files]
        strays = [root for root in beside if not root.is_relative_to(project) and root.name not in INSTALLED]
        self.roots = list(dict.fromkeys([*beside, *map(project_root, strays), project, *more_roots]))
        self.code: dict[Path, bytes] = {}
        self.imports: dict[Path, list[Path]] = {}
        self.packages: set[Path] = set()
        self._data: set[Path] = set()
        self.add(files)

    def add(self, files: Iterable[Path]) -> None:
        pending = list(files)
        while pending:
            file = pending.pop()
            if file not in self._given and file.suffix not in CODE_SUFFIXES:
                self._data.add(file)
            elif file not in self.code:
                self.code[file] = self.tree.read(file)
                package = self.tree.outermost_package(file)
                if package and package not in self.packages and not self._imports_only:
                    self.packages.add(package)
                    pending += self.tree.package_files(package)
                if file.suffix != ".so":
                    self.imports[file] = list(imported_files(file, self.code[file], self.roots, self.tree))
                    pending += [*self.imports[file], *([] if package else self.named_files(file, self.code[file]))]

    def named_files(self, file: Path, content: bytes) -> list[Path]:
        """The files beside a module that its text names, as in `Path(__file__).parent / "config.json"`."""
        names = {match.decode() for match in FILE_NAME.findall(content)}
        return [file.parent / name for name in names if self.tree.has(file.parent / name)]

    def files(self) -> list[Path]:
        return [*self.code, *self._smallest_data()]

    def contents(self) -> dict[Path, bytes]:
        return self.code | {file: self.tree.read(file) for file in self._smallest_data()}

    def imported_by(self, *files: Path) -> set[Path]:
        """These files, what they import by name, and so on."""
        return reachable(files, lambda file: self.imports.get(file, ()))

    def loaded_by(self, *files: Path) -> set[Path]:
        """The modules that importing these files runs, their packages' __init__.py included."""

        def following(file: Path) -> list[Path]:
            packages = (folder / "__init__.py" for folder in file.parents)
            return [*self.imports.get(file, ()), *(each for each in packages if each in self.code)]

        return reachable(files, following)

    def _smallest_data(self) -> Iterator[Path]:
        total = 0
        for size, file in sorted((self.tree.size(file), file) for file in self._data):
            if (total := total + size) <= DATA_BYTES:
                yield file
