"""A git revision as a tree of files, at the paths that they have in the working tree."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from kernelopt.errors import KernelOptError
from kernelopt.targets.git import FOLDER, LINK, SUBMODULE, Entry, Repository
from kernelopt.targets.trees import Tree, is_hidden

LFS_POINTER = b"version https://git-lfs"
MOST_LINKS = 20


class Revision(Tree):
    """What git knows nothing of is borrowed from the disk: built libraries, data, and modules that are imported."""

    def __init__(self, folder: Path, revision: str) -> None:
        super().__init__()
        self._repository, self._label, self._disk = Repository(folder), revision, Tree()
        self.top, self.commit = self._repository.top, self._repository.commit(revision)
        self._submodules: dict[Path, Entry] = {}
        self._entries: dict[Path, Entry | None] = {self.top: Entry(self._repository, FOLDER, self.commit)}
        self.from_disk: set[Path] = set()  # whether or not the revision has them

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for repository in (self._repository, *(entry.repository for entry in self._submodules.values())):
            repository.close()

    def committed(self, file: Path) -> bytes | None:
        if (entry := self._file(file)) is None:
            return None
        if (content := entry.repository.content(entry.name)) is None:
            raise KernelOptError(f"the repository lacks the content of {file} at {self._label}: it is a partial clone")
        if content.startswith(LFS_POINTER) and self._disk.has(file):
            whole = self._disk.read(file)
            return whole if hashlib.sha256(whole).hexdigest().encode() in content else content
        return content

    def borrows(self, file: Path) -> bool:
        return file in self.from_disk or self._file(file) is None

    def has(self, file: Path) -> bool:
        if file in self.from_disk or self._file(file):
            return True
        return self._untracked(file) and (file.suffix != ".py" or not self._inside(file))

    def offers(self, file: Path, importer: Path) -> bool:
        return self.has(file) or self._untracked(file) or (self.borrows(importer) and self._disk.has(file))

    def read(self, file: Path) -> bytes:
        content = None if file in self.from_disk else self.committed(file)
        return self._disk.read(file) if content is None else content

    def size(self, file: Path) -> int:
        entry = self._file(file)
        return max(entry.size if entry else 0, self._disk.size(file) if self._disk.has(file) else 0)

    def package_files(self, package: Path) -> Iterator[Path]:
        # An ignored module is generated, and may be loaded in any way. One that is merely untracked may be new.
        ignored = self._repository.ignored(package) if self._inside(package) else set()
        yield from (file for file in self._disk.package_files(package) if file in ignored or self.has(file))
        yield from self._committed_under(package)

    def _committed_under(self, folder: Path) -> Iterator[Path]:
        tree = self._entry(folder)
        for name, entry in tree.repository.listing(tree.name).items() if tree and tree.mode == FOLDER else ():
            if is_hidden(name):
                continue
            if entry.mode in (FOLDER, SUBMODULE):
                yield from self._committed_under(folder / name)
            elif self._file(folder / name):
                yield folder / name

    def _inside(self, file: Path) -> bool:
        return file.is_relative_to(self.top)

    def _untracked(self, file: Path) -> bool:
        return self._disk.has(file) and not (self._inside(real := file.resolve()) and self._repository.tracks(real))

    def _file(self, file: Path) -> Entry | None:
        entry = self._entry(file)
        return entry if entry and entry.mode != FOLDER else None

    def _entry(self, path: Path, links: int = 0) -> Entry | None:
        if path not in self._entries:
            self._entries[path] = self._look_up(path, links) if self._inside(path) and links < MOST_LINKS else None
        return self._entries[path]

    def _look_up(self, path: Path, links: int) -> Entry | None:
        parent = self._entry(path.parent, links)
        entry = parent.repository.listing(parent.name).get(path.name) if parent and parent.mode == FOLDER else None
        if entry and entry.mode == LINK:
            target = os.fsdecode(entry.repository.content(entry.name) or b"")
            return self._entry(Path(os.path.normpath(path.parent / target)), links + 1)
        if entry and entry.mode == SUBMODULE:
            if not (path / ".git").exists():  # not checked out, so the working tree lacks it too
                return None
            submodule = Repository(path)
            entry = self._submodules[path] = Entry(submodule, FOLDER, submodule.commit(entry.name))
        return entry
