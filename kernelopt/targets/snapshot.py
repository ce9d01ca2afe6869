"""The files that a target needs, as they were when the run began."""

import ast
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module

# A package's other files (configs, tables, extensions) travel with it, unless they are this large.
LARGEST_DATA_FILE = 2 << 20
NATIVE_SUFFIXES = (".py", ".so")


@dataclass(frozen=True)
class Snapshot:
    contents: dict[str, bytes]  # by path in the snapshot, which names no folder above the project or the package
    origins: dict[str, Path]
    roots: tuple[str, ...]

    def path_of(self, file: Path) -> str:
        return next(path for path, origin in self.origins.items() if origin == file)

    def module(self, path: str) -> Module:
        name = display_name(path)
        return Module(decode_source(self.contents[path], name), name)

    def outdated(self, unsaved: Mapping[Path, bytes]) -> str | None:
        """The name of a file that has changed since, if one has."""
        for path, origin in self.origins.items():
            if (origin not in unsaved and not origin.is_file()) or read(origin, unsaved) != self.contents[path]:
                return display_name(path)
        return None


def display_name(path: str) -> str:
    """A path in the snapshot as the user knows it: from the project's root, or from above its package."""
    return path.partition("/")[2]


def read(file: Path, unsaved: Mapping[Path, bytes]) -> bytes:
    try:
        return unsaved[file] if file in unsaved else file.read_bytes()
    except OSError as error:
        raise KernelOptError(f"cannot read {file}: {error.strerror}") from error


def write(file: Path, content: bytes) -> None:
    """Replaces the file in one step, keeping its mode and any symbolic link to it."""
    file = file.resolve()
    try:
        if not file.is_file():
            file.write_bytes(content)
            return
        if not os.access(file, os.W_OK) or not file.stat().st_mode & 0o222:
            raise KernelOptError(f"cannot write {file}: it is read-only")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".kernelopt-") as folder:
            draft = Path(folder, file.name)
            draft.write_bytes(content)
            shutil.copymode(file, draft)
            draft.replace(file)
    except OSError as error:
        raise KernelOptError(f"cannot write {file}: {error.strerror}") from error


def take_snapshot(files: Sequence[Path], project: Path, unsaved: Mapping[Path, bytes]) -> Snapshot:
    """These files, their packages, and whatever they import from beside them or from the project's root."""
    roots = list(dict.fromkeys([*map(_import_root, files), project]))
    contents: dict[Path, bytes] = {}
    packages: set[Path] = set()
    pending = list(files)
    while pending:
        file = pending.pop()
        if file in contents:
            continue
        contents[file] = read(file, unsaved)
        if (package := _outermost_package(file)) and package not in packages:
            packages.add(package)
            pending += _package_files(package)
        if file.suffix == ".py":
            pending += _imported_files(contents[file], roots)
    tops = {project: "project"} | {
        root: f"outside{n}" for n, root in enumerate(roots) if not root.is_relative_to(project)
    }

    def place(path: Path) -> str:
        top = next(top for top in tops if path.is_relative_to(top))
        return (tops[top] / path.relative_to(top)).as_posix()

    return Snapshot(
        {place(file): content for file, content in contents.items()},
        {place(file): file for file in contents},
        tuple(map(place, roots)),
    )


def _outermost_package(file: Path) -> Path | None:
    package = None
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        package = folder
    return package


def _import_root(file: Path) -> Path:
    return (_outermost_package(file) or file).parent


def _package_files(package: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__pycache__")) and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            if file.is_file() and (file.suffix in NATIVE_SUFFIXES or file.stat().st_size <= LARGEST_DATA_FILE):
                yield file


def _imported_files(content: bytes, roots: Sequence[Path]) -> Iterator[Path]:
    for name in _imported_names(content):
        for root in roots:
            stem = root.joinpath(*name.split("."))
            # Another library that is installed beside this one is the worker's to import, not part of the project.
            if root.name not in ("site-packages", "dist-packages"):
                yield from (file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file())


def _imported_names(content: bytes) -> set[str]:
    try:
        statements: list[ast.AST] = list(ast.parse(content).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()  # it matters only if something imports this file, and then the worker says why it cannot
    names: set[str] = set()
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
        else:
            statements += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return names
