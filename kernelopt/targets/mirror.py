"""A temporary copy of the project, with one version of the snapshot's modules in it."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from kernelopt.targets.absent import is_stand_in
from kernelopt.targets.trees import is_environment

LEFT_OUT = {".git", ".hg", ".kernelopt", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
LINKED_FROM = 1 << 20
COPIED_IN_ALL = 256 << 20


class Mirror:
    """Each file has its absolute path under the mirror's folder, so relative paths between files still hold."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def of(self, path: Path) -> Path:
        return self.folder / path.relative_to(path.anchor)

    def copy(self, project: Path, carry_on: Callable[[], None]) -> None:
        """`carry_on` raises to stop it."""
        pending, copied = [project], 0
        while pending:
            carry_on()
            folder = pending.pop()
            self.of(folder).mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir() if os.access(folder, os.R_OK | os.X_OK) else ():
                if path.name in LEFT_OUT or path == self.folder.parent:
                    continue
                if path.is_symlink():
                    target = Path(os.path.realpath(path))
                    self.of(path).symlink_to(self.of(target) if target.is_relative_to(project) else target)
                elif path.is_dir() and not (path.name == "node_modules" or is_environment(path)):
                    pending.append(path)
                elif path.is_dir() or (path.is_file() and self._is_bulk(path, copied)):
                    self.of(path).symlink_to(path)
                elif path.is_file():
                    with contextlib.suppress(PermissionError):
                        copied += Path(shutil.copy(path, self.of(path))).stat().st_size

    def lay(self, contents: Mapping[Path, bytes]) -> None:
        for origin, content in contents.items():
            file = self._own(origin.parent) / origin.name
            if file.is_file() and file.read_bytes() == content and not file.is_symlink():
                continue
            mode = file.stat().st_mode if file.is_file() else 0o644
            file.unlink(missing_ok=True)
            if not is_stand_in(content):
                file.write_bytes(content)
                file.chmod(mode)

    @staticmethod
    def _is_bulk(file: Path, copied: int) -> bool:
        # Python follows a script's link to find its imports, which would lead it out of the mirror.
        return file.suffix != ".py" and (file.stat().st_size >= LINKED_FROM or copied >= COPIED_IN_ALL)

    def _own(self, origin: Path) -> Path:
        """The folder's mirror, made a real folder where it is a link through which we would write to the user's."""
        for folder in map(self.of, (*reversed(origin.parents), origin)):
            if folder.is_symlink() and not (
                (target := folder.resolve()).is_relative_to(self.folder) and target.is_dir()
            ):
                folder.unlink()
                folder.mkdir()
                for child in target.iterdir() if target.is_dir() else ():
                    if child.name not in LEFT_OUT:
                        (folder / child.name).symlink_to(child)
            folder.mkdir(parents=True, exist_ok=True)
        return self.of(origin)
