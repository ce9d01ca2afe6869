"""Someone's own edit, of any number of files, as a snapshot of the baseline and an overlay on it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.targets.absent import stand_in
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.snapshot import Snapshot, arrange


@dataclass(frozen=True)
class Change:
    snapshot: Snapshot
    overlay: dict[str, bytes]
    sources: dict[str, Path]  # where the user keeps each file of the overlay
    loaded: tuple[bytes, ...]  # the modules that either side imports
    notes: tuple[str, ...]  # what the two sides share, though the user may take it for compared
    commit: str | None = None


@dataclass(frozen=True)
class Side:
    gathering: Gathering
    loaded: set[Path]

    def names(self, file: Path) -> bool:
        """Whether the code may open the file: a string has its name or, for data, its stem or its folder's name."""
        is_package = file.parent / "__init__.py" in self.gathering.code
        words = [file.name] if file.suffix == ".py" else [file.name, file.stem, *[file.parent.name] * (not is_package)]
        pattern = re.compile(rb"""["'/}](?:%b)["'/]""" % b"|".join(re.escape(os.fsencode(word)) for word in words))
        return any(pattern.search(self.gathering.code[module]) for module in self.loaded)


def shown(file: Path) -> str:
    """As the user would type it."""
    here = Path.cwd()
    return str(file.relative_to(here) if file.is_relative_to(here) else file)


def same_text(one: bytes | None, other: bytes | None) -> bool:
    """A checkout may have other line ends than its commit."""
    return one == other or bool(one and other and one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n"))


def compare(
    old: Side, new: Side, file: Path, moves: Mapping[Path, Path | None], beside: Mapping[Path, bytes]
) -> Change:
    """`moves` has, for a place in the baseline's tree, the candidate's file for it, or None if that has none.
    `beside` has more files that the candidate needs where they are."""
    before = old.gathering.contents()
    contents, notes = {**beside, **before}, []
    changed: dict[Path, bytes | None] = {}
    for place, source in sorted(moves.items()):
        content = new.gathering.tree.read(source) if source else None
        too_large = place not in before and place.suffix != ".py" and old.gathering.tree.has(place)
        if place != file and (too_large or same_text(before.get(place), content)):
            continue
        opened_by_path = place != file and source not in new.loaded and new.names(source or place)
        if place == file or (place.suffix == ".py" and not opened_by_path):
            changed[place] = content
        elif content is not None and place not in before and not old.names(place):
            contents[place] = content
        elif opened_by_path or place.suffix == ".so" or place not in before:
            raise KernelOptError(
                f"no verdict: {shown(source or place)} differs between the two sides and the code may read it, but "
                "only imported Python files can differ; make it the same on both, or give the new one another name"
            )
        elif source:
            notes.append(f"{shown(source)} differs too, but no code names it: both sides had the baseline's")

    kept = [place for place in {*contents, *changed} if changed.get(place, b"") is not None]
    contents |= {place: stand_in(place, before) for place in changed if place not in before}
    _require_distinct_modules(changed, contents)
    snapshot = arrange(contents, old.gathering, new.gathering)
    paths = {origin: path for path, origin in snapshot.origins.items()}
    return Change(
        snapshot,
        {paths[place]: stand_in(place, kept) if text is None else text for place, text in changed.items()},
        {paths[place]: moves[place] or place for place in changed},
        tuple(side.gathering.code[module] for side in (old, new) for module in side.loaded),
        tuple(notes),
    )


def _require_distinct_modules(changed: Iterable[Path], contents: Mapping[Path, bytes]) -> None:
    """Both would be in one tree, where the package hides the module from the side that needs it."""
    for place in changed:
        folder = place.parent if place.name == "__init__.py" else place.parent / place.stem
        if folder / "__init__.py" in contents and folder.parent / f"{folder.name}.py" in contents:
            raise KernelOptError(f"no verdict: {shown(folder)} is a module on one side and a package on the other")


def workload_under_test(workload: Path) -> KernelOptError:
    return KernelOptError(
        f"no verdict: {shown(workload)} is part of the code that changed, and as the workload it would serve both "
        "sides; move get_inputs() to a file of its own"
    )
