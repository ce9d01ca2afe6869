"""The change from one file to another, with the helpers that each imports from its own tree."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from kernelopt.targets.base import Request
from kernelopt.targets.change import Change, Side, compare, same_text, workload_under_test
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.imports import imported_files, reachable
from kernelopt.targets.links import files_of, place_of
from kernelopt.targets.recorded import callers
from kernelopt.targets.trees import Tree


def change_between(request: Request, candidate: Path, project: Path) -> Change:
    """The candidate takes the baseline's place, and each of its helpers that of the module with the same name."""
    (file, workload), candidate, disk = files_of(request, project), place_of(candidate, project), Tree()
    if workload == candidate != file:
        raise workload_under_test(workload)
    given = [file, workload, *callers(request, project)]
    old, new = Gathering(given, project, disk), Gathering([candidate], project, disk)
    baseline, edited = Side(old, old.loaded_by(*given)), Side(new, new.loaded_by(candidate))

    twins = dict(_by_name(old, new, candidate))
    twins |= {place: source for place, source in _by_position(new, file, candidate) if _under(place, old.roots)}
    twin = twins.pop(workload, None)
    if twin and workload in old.loaded_by(file) - {file} and not same_text(disk.read(twin), disk.read(workload)):
        raise workload_under_test(workload)
    twins[file] = candidate

    # What the candidate does not find in its own tree, it may find in the baseline's.
    moved = {place: new.code[source] for place, source in twins.items() if source in edited.loaded}
    needed = [each for place, text in moved.items() for each in imported_files(place, text, old.roots, disk)]
    old.add([*needed, *(each for place, text in moved.items() for each in old.named_files(place, text))])
    old.add(filter(disk.has, twins))

    # A module that has no namesake stays where it is, and is hidden from the baseline.
    added = {each: each for each in edited.loaded - {*twins.values(), *old.code} if not _namesake(each, old, new)}
    moves = {**dict.fromkeys(_deletions(old, new)), **added, **twins}
    moves = {place: source for place, source in moves.items() if place == file or place != workload}
    change = compare(baseline, edited, file, moves, new.contents())
    return dataclasses.replace(change, loaded=(*change.loaded, *(old.code[each] for each in old.loaded_by(*needed))))


def _under(file: Path, folders: list[Path]) -> bool:
    return any(map(file.is_relative_to, folders))


def _namesake(file: Path, old: Gathering, new: Gathering) -> Path | None:
    """Where the baseline would look for what the candidate imports from this file."""
    roots = [root for root in new.roots if root in file.parents]
    own = new.tree.import_root(file)
    name = file.relative_to(own if own in roots else max(roots, key=lambda root: len(root.parts)))
    return next((root / name for root in old.roots if (root / name.parts[0]).exists()), None)


def _by_name(old: Gathering, new: Gathering, candidate: Path) -> Iterator[tuple[Path, Path]]:
    for source in new.files():
        if source != candidate and (place := _namesake(source, old, new)) and place != source:
            yield place, source


def _by_position(new: Gathering, file: Path, candidate: Path) -> Iterator[tuple[Path, Path]]:
    """What the candidate finds from where it lies, by relative imports or by __file__, moves with it."""

    def relatives(module: Path) -> Iterator[Path]:
        return imported_files(module, new.code[module], new.roots, new.tree, only_relative=True)

    modules, gathered = reachable([candidate], relatives), set(new.files())
    named = {each for module in modules for each in new.named_files(module, new.code[module])}
    for source in (modules | (named & gathered)) - {candidate}:
        yield Path(os.path.normpath(file.parent / os.path.relpath(source, candidate.parent))), source


def _deletions(old: Gathering, new: Gathering) -> Iterator[Path]:
    """Only a copy of a package shows what was deleted; a lone file may rely on the baseline's neighbours."""
    for package in new.packages:
        if (original := _namesake(package, old, new)) and original != package:
            for place in old.files():
                if place.is_relative_to(original) and not new.tree.has(package / place.relative_to(original)):
                    yield place
