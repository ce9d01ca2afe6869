"""What the search, the gates and the front ends know of a target."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Edit, Profile, Subject
from kernelopt.targets.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    file: Path
    name: str | None = None  # a kernel, to edit only that one; or a function, to make it the entry
    workload: Path | None = None
    unsaved: Mapping[Path, bytes] = field(default_factory=dict)  # an editor's text, by resolved path


@dataclass(frozen=True)
class Region:
    """A part of a file that can be optimized. Lines count from 1, and columns in characters from 0."""

    name: str
    first_line: int
    last_line: int
    name_line: int
    name_column: int


class Target(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def snapshot(self) -> Snapshot: ...

    @property
    def subject(self) -> Subject: ...

    @property
    def blobs(self) -> Blobs:
        """The content of every file that the subject or a candidate names."""
        ...

    def require_exercised(self, profile: Profile) -> None:
        """Raises unless the workload runs what is to be optimized."""
        ...

    def source_fault(self, edit: Edit) -> str | None:
        """What the text alone shows to be wrong with a candidate."""
        ...
