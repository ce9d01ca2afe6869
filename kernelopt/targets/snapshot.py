"""The files that a target needs, as they were when the run began."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.imports import reachable
from kernelopt.targets.trees import Tree, read


@dataclass(frozen=True)
class Snapshot:
    contents: dict[str, bytes]  # by path in the snapshot, which names no folder above the project or the package
    origins: dict[str, Path]
    roots: dict[str, Path]  # the folders that go on sys.path, in order, with their origins
    imports: dict[str, tuple[str, ...]]

    def path_of(self, file: Path) -> str:
        return next(path for path, origin in self.origins.items() if origin == file)

    def module(self, path: str) -> Module:
        name = display_name(path)
        return Module(decode_source(self.contents[path], name), name)

    def imported_by(self, path: str) -> set[str]:
        """The file, what it imports by name, and so on."""
        return reachable([path], lambda each: self.imports.get(each, ()))

    def importers_of(self, path: str, among: set[str]) -> set[str]:
        """The file, those of these that import it by name, and so on."""
        return reachable([path], lambda each: [other for other in among if each in self.imports.get(other, ())])

    def outdated(self, edit: Mapping[Path, bytes] | None = None) -> str | None:
        """The name of a source file that has changed since, other than by `edit`. A log beside the code may."""
        for path, origin in self.origins.items():
            allowed = (self.contents[path], (edit or {}).get(origin))
            # A file that is missing counts as empty, since a model's export may be yet to come.
            if origin.suffix == ".py" and (read(origin, {}) if origin.is_file() else b"") not in allowed:
                return display_name(path)
        return None


def display_name(path: str) -> str:
    """A path in the snapshot as the user knows it: from the project's root, or from above its package."""
    return path.partition("/")[2]


def take_snapshot(files: Sequence[Path], project: Path, unsaved: Mapping[Path, bytes]) -> Snapshot:
    gathering = Gathering(files, project, Tree(unsaved))
    return arrange(gathering.contents(), gathering)


def arrange(contents: Mapping[Path, bytes], baseline: Gathering, *others: Gathering) -> Snapshot:
    """Gives each file its path in the snapshot. The baseline's roots come first, so nothing shadows its imports."""
    project = baseline.project
    roots = list(dict.fromkeys(root for each in (baseline, *others) for root in each.roots))
    packages = [package for each in (baseline, *others) for package in each.packages]
    # A project that is itself a package needs its folder's name, so it is placed under the folder above it.
    outside = sorted((root for root in roots if not root.is_relative_to(project)), key=lambda root: len(root.parts))
    tops = {root: f"outside{number}" for number, root in enumerate(outside)}
    tops = tops if any(map(project.is_relative_to, packages)) else {project: "project"} | tops

    def place(path: Path) -> str:
        top = next(top for top in tops if path.is_relative_to(top))
        return (tops[top] / path.relative_to(top)).as_posix()

    paths = {file: place(file) for file in contents}
    return Snapshot(
        {paths[file]: content for file, content in contents.items()},
        {path: file for file, path in paths.items()},
        {place(root): root for root in roots},
        {paths[file]: tuple(paths[each] for each in found) for file, found in baseline.imports.items()},
    )
