"""The files that a target needs, as they were when the run began."""

import ast
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.settings import project_root
from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module

CODE_SUFFIXES = (".py", ".so")
# Other files (configs, tables) travel too, the smallest first, up to this many bytes in all.
DATA_BYTES = 8 << 20
FILE_NAME = re.compile(rb"""["'](\w[\w-]{0,80}(?:/\w[\w-]{0,80}){0,3}\.\w{1,12})["']""")
INSTALLED = ("site-packages", "dist-packages")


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
        """The name of a source file that has changed since, if one has. A log beside the code may."""
        for path, origin in self.origins.items():
            gone = origin not in unsaved and not origin.is_file()
            if origin.suffix == ".py" and (gone or read(origin, unsaved) != self.contents[path]):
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
    strays = [root for root in map(_import_root, files) if not root.is_relative_to(project)]
    own_projects = [project_root(root) for root in strays if root.name not in INSTALLED]
    roots = list(dict.fromkeys([*map(_import_root, files), *own_projects, project]))
    code: dict[Path, bytes] = {}
    data: set[Path] = set()
    packages: set[Path] = set()
    pending = list(files)
    while pending:
        file = pending.pop()
        if file not in files and file.suffix not in CODE_SUFFIXES:
            data.add(file)
        elif file not in code:
            code[file] = read(file, unsaved)
            if (package := _outermost_package(file)) and package not in packages:
                packages.add(package)
                pending += _package_files(package)
            if file.suffix == ".py":
                pending += [
                    *_imported_files(file, code[file], roots),
                    *([] if package else _named_files(file, code[file])),
                ]
    contents = code | {file: read(file, {}) for file in _smallest(data)}

    # A project that is itself a package needs its folder's name, so it is placed under the folder above it.
    outside = sorted((root for root in roots if not root.is_relative_to(project)), key=lambda root: len(root.parts))
    tops = {root: f"outside{number}" for number, root in enumerate(outside)}
    tops = tops if any(map(project.is_relative_to, packages)) else {project: "project"} | tops

    def place(path: Path) -> str:
        top = next(top for top in tops if path.is_relative_to(top))
        return (tops[top] / path.relative_to(top)).as_posix()

    return Snapshot(
        {place(file): content for file, content in contents.items()},
        {place(file): file for file in contents},
        tuple(map(place, roots)),
    )


def _smallest(data: set[Path]) -> Iterator[Path]:
    total = 0
    for size, file in sorted((file.stat().st_size, file) for file in data if os.access(file, os.R_OK)):
        if (total := total + size) <= DATA_BYTES:
            yield file


def _named_files(file: Path, content: bytes) -> list[Path]:
    """The files beside a lone module that its text names, as in `Path(__file__).parent / "config.json"`."""
    names = {match.decode() for match in FILE_NAME.findall(content)}
    return [file.parent / name for name in names if (file.parent / name).is_file()]


def differing_import(baseline: Path, candidate: Path, project: Path) -> Path | None:
    """A file that a candidate in another tree would import, and that is not what the baseline's tree has."""
    old_root, new_root = _import_root(baseline), _import_root(candidate)
    for file in take_snapshot([candidate], project, {}).origins.values():
        if file != candidate and file.suffix == ".py" and file.is_relative_to(new_root):
            twin = old_root / file.relative_to(new_root)
            if twin != baseline and twin.is_file() and twin.read_bytes() != file.read_bytes():
                return file
    return None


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
        yield from filter(Path.is_file, (Path(folder, name) for name in names if not name.startswith(".")))


def _imported_files(file: Path, content: bytes, roots: Sequence[Path]) -> Iterator[Path]:
    for level, name in _imported_names(content):
        # Another library that is installed beside this one is the worker's to import, not part of the project.
        for root in file.parents[level - 1 : level] if level else (r for r in roots if r.name not in INSTALLED):
            stem = root.joinpath(*name.split("."))
            found = (each for each in (stem.with_suffix(".py"), stem / "__init__.py") if each.is_file())
            yield from (each for each in found if any(map(each.is_relative_to, roots)))


def _imported_names(content: bytes) -> set[tuple[int, str]]:
    """Each with its number of leading dots."""
    try:
        statements: list[ast.AST] = list(ast.parse(content).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()  # it matters only if something imports this file, and then the worker says why it cannot
    names: set[tuple[int, str]] = set()
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            names.update((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (".".join(filter(None, (node.module, alias.name))) for alias in node.names)
            names.update((node.level, name) for name in (node.module, *inner) if name)
        else:
            statements += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return names
