"""Where a snapshot's files are read from."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.system.spelling import is_spelt_as_on_disk


def read(file: Path, unsaved: Mapping[Path, bytes]) -> bytes:
    try:
        known = file.resolve() if unsaved and file not in unsaved and file.is_symlink() else file
        return unsaved[known] if known in unsaved else file.read_bytes()
    except OSError as error:
        raise KernelOptError(f"cannot read {file}: {error.strerror}") from error


def is_environment(folder: Path) -> bool:
    return any(os.access(folder / mark, os.F_OK) for mark in ("pyvenv.cfg", "conda-meta"))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__pycache__"))


class Tree:
    """The files on disk, under an editor's unsaved text. A git revision is another kind of tree."""

    def __init__(self, unsaved: Mapping[Path, bytes] | None = None) -> None:
        self._unsaved = unsaved or {}

    def has(self, file: Path) -> bool:
        return file in self._unsaved or (os.access(file, os.R_OK) and file.is_file())

    def offers(self, file: Path, importer: Path) -> bool:
        """Whether an import in that file finds this one."""
        named = file.parent if file.name == "__init__.py" else file
        return self.has(file) and (file in self._unsaved or is_spelt_as_on_disk(named))

    def read(self, file: Path) -> bytes:
        return read(file, self._unsaved)

    def size(self, file: Path) -> int:
        return len(self._unsaved[file]) if file in self._unsaved else file.stat().st_size

    def package_files(self, package: Path) -> Iterator[Path]:
        for folder, subfolders, names in os.walk(package):
            subfolders[:] = [name for name in subfolders if not (is_hidden(name) or is_environment(Path(folder, name)))]
            yield from filter(self.has, (Path(folder, name) for name in names if not is_hidden(name)))

    def outermost_package(self, file: Path) -> Path | None:
        package = None
        for folder in file.parents:
            if not self.has(folder / "__init__.py"):
                break
            package = folder
        return package

    def import_root(self, file: Path) -> Path:
        return (self.outermost_package(file) or file).parent
