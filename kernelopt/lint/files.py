"""Which files under a folder are the project's own Python."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

NEVER = ("__pycache__", "node_modules", "site-packages", "dist-packages")
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]  # each with the folder that it speaks of, outermost first


def python_files(folder: Path, excluded: Callable[[Path, bool], bool]) -> Iterator[tuple[Path, OSError | None]]:
    """Each file, and each folder that could not be listed, with why. Links to folders are not followed."""
    pending = [(folder, _inherited(folder))]
    while pending:
        here, ignores = pending.pop()
        ignores += _read(here, here / ".gitignore")
        try:
            entries = [(path, path.is_dir()) for path in sorted(here.iterdir())]
            if here != folder and any(path.name in ENVIRONMENT_MARKS for path, _ in entries):
                continue
        except OSError as error:
            yield here, error
            continue
        for path, is_folder in entries:
            wanted = not (path.name in NEVER or path.is_symlink()) if is_folder else path.suffix == ".py"
            if (
                not wanted
                or path.name.startswith(".")
                or _ignored(path, is_folder, ignores)
                or excluded(path, is_folder)
            ):
                continue
            if is_folder:
                pending.append((path, ignores))
            else:
                yield path, None


def _inherited(folder: Path) -> Ignores:
    """What the repository above says. A folder that it ignores was asked for by name, so then it says nothing."""
    above = (folder, *folder.parents)
    top = next((each for each in above if os.path.lexists(each / ".git")), None)  # false where it may not look
    if top is None:
        return ()
    ignores = _read(top, top / ".git" / "info" / "exclude")
    for each in reversed(above[1 : above.index(top) + 1]):
        ignores += _read(each, each / ".gitignore")
    return () if _ignored(folder, True, ignores) else ignores


def _read(base: Path, file: Path) -> Ignores:
    try:
        lines = file.read_text("utf-8-sig", errors="surrogateescape").splitlines() if file.is_file() else []
    except OSError:
        return ()
    spec = GitIgnoreSpec.from_lines([])
    for line in lines:
        with contextlib.suppress(ValueError):  # git too passes over a pattern that it cannot read
            spec += GitIgnoreSpec.from_lines([line])
    return ((base, spec),) if lines else ()


def _ignored(path: Path, is_folder: bool, ignores: Ignores) -> bool:
    for base, spec in reversed(ignores):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include if path != base else None
        if verdict is not None:
            return verdict
    return False
