"""A target as a run's folder holds it, so that the run can go on where the project is not."""

from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Subject
from kernelopt.system.spelling import relative_path
from kernelopt.targets.base import Request
from kernelopt.targets.model import ModelTarget
from kernelopt.targets.snapshot import Snapshot
from kernelopt.targets.triton import TritonTarget


@dataclass(frozen=True)
class Stored:
    """Paths on the disk start at the project's root."""

    label: str
    name: str | None
    subject: Subject
    kernels: tuple[str, ...]
    origins: dict[str, str]
    roots: dict[str, str]
    imports: dict[str, tuple[str, ...]]

    def request(self, root: Path) -> Request:
        path, workload = self.subject.entry_path if self.subject.model else self.subject.path, self.subject.workload
        return Request(
            root / self.origins[path], self.name, root / self.origins[workload] if workload != path else None
        )

    def target(self, root: Path, blobs: Blobs) -> TritonTarget:
        try:
            contents = {path: blobs[name] for path, name in self.subject.files.items()}
        except KeyError as error:
            raise KernelOptError(
                f"the run's folder is incomplete: files/{error.args[0]} is missing or changed"
            ) from None
        origins, roots = (
            {path: (root / origin).resolve() for path, origin in each.items()} for each in (self.origins, self.roots)
        )
        snapshot = Snapshot(contents, origins, roots, self.imports)
        if self.subject.model:
            return ModelTarget.of(self.label, snapshot, self.subject, blobs)
        return TritonTarget(self.label, snapshot, self.subject, blobs, snapshot.module(self.subject.path), self.kernels)


def stored(target: TritonTarget, request: Request, root: Path) -> Stored:
    snapshot = target.snapshot
    origins, roots = (
        {path: relative_path(origin, root) for path, origin in each.items()}
        for each in (snapshot.origins, snapshot.roots)
    )
    return Stored(target.label, request.name, target.subject, target.kernels, origins, roots, snapshot.imports)
