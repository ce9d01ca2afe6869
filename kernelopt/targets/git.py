"""Reads a git repository's objects. Nothing is checked out, filtered, fetched or written."""

import functools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple, cast

from kernelopt.errors import KernelOptError
from kernelopt.system.janitor import APART

# A file monitor is a program that the repository names, and a partial clone would fetch what it lacks.
GIT = ("git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
# Git sets these for its hooks, relative to a folder that is not ours.
LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
FOLDER, LINK, SUBMODULE = "040000", "120000", "160000"


class Entry(NamedTuple):
    repository: "Repository"
    mode: str
    name: str  # of the object
    size: int = 0


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in LOCATORS}
    return inherited | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


def _git(folder: Path, *arguments: str, given: str = "") -> str:
    try:
        done = subprocess.run(
            [*GIT, "-C", folder, *arguments], input=os.fsencode(given), capture_output=True, env=_environment()
        )
    except OSError as error:
        raise KernelOptError(f"--against needs git, which cannot be run: {error.strerror}") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        if said.startswith("not a git repository"):
            raise KernelOptError(f"{folder} is not in a git repository, so there is no revision to verify against")
        raise KernelOptError(f"git {arguments[0]} failed in {folder}: {said}")
    return os.fsdecode(done.stdout)


class Repository:
    def __init__(self, folder: Path) -> None:
        self.top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
        self._reader: subprocess.Popen[bytes] | None = None
        self._listings: dict[str, dict[str, Entry]] = {}

    def close(self) -> None:
        if self._reader:
            self._reader.communicate()

    def commit(self, revision: str) -> str:
        """The revision goes to git's standard input, where it cannot be taken for an option."""
        name = revision
        for suffix in ("", "^{commit}"):  # in two steps, as a suffix would become part of a search like :/text
            plain = name and name.isprintable()
            found = (
                _git(self.top, "cat-file", "--batch-check=%(objectname)", given=f"{name}{suffix}\n") if plain else ""
            )
            name = found.strip()
            if not name.isalnum():
                raise KernelOptError(f"the repository at {self.top} has no revision {revision!r}")
        return name

    def listing(self, tree: str) -> Mapping[str, Entry]:
        """One folder, so that the cost follows the files that are needed and not the repository's size."""
        if tree not in self._listings:
            rows = (row.partition("\t") for row in _git(self.top, "ls-tree", "-z", "-l", tree).split("\0") if row)
            self._listings[tree] = {name: self._entry(*facts.split()) for facts, _, name in rows}
        return self._listings[tree]

    def content(self, name: str) -> bytes | None:
        self._reader = self._reader or subprocess.Popen(
            [*GIT, "-C", self.top, "cat-file", "--batch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_environment(),
            **APART,
        )
        requests, replies = cast(IO[bytes], self._reader.stdin), cast(IO[bytes], self._reader.stdout)
        requests.write(f"{name}\n".encode())
        requests.flush()
        header = replies.readline().split()
        return replies.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None

    def tracks(self, file: Path) -> bool:
        return file.relative_to(self.top).as_posix() in self._tracked

    def ignored(self, folder: Path) -> set[Path]:
        found = _git(self.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", str(folder))
        return {self.top / name for name in found.split("\0") if name}

    @functools.cached_property
    def _tracked(self) -> frozenset[str]:
        return frozenset(_git(self.top, "ls-files", "-z", "--recurse-submodules").split("\0"))

    def _entry(self, mode: str, _kind: str, name: str, size: str) -> Entry:
        return Entry(self, mode, name, int(size) if size.isdigit() else 0)
