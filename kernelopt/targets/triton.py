"""A file of Triton kernels with their launchers; or, as a baseline, a file with none of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Edit, Files, Profile, Subject
from kernelopt.source import signatures
from kernelopt.source.encoding import decode_source, encode_like
from kernelopt.source.kernels import launched_kernels
from kernelopt.source.module import Module
from kernelopt.targets.base import Region
from kernelopt.targets.snapshot import Snapshot, display_name


@dataclass(frozen=True)
class TritonTarget:
    label: str
    snapshot: Snapshot
    subject: Subject
    blobs: Blobs
    module: Module
    kernels: tuple[str, ...]  # those that may be edited
    candidate_names: Mapping[str, str] = field(default_factory=dict)  # by path, where the user keeps the candidate

    def require_exercised(self, profile: Profile) -> None:
        if not self.kernels:
            return
        if any(launch.path == self.subject.path and launch.kernel in self.kernels for launch in profile.launches):
            return
        wanted = self.kernels[0] if len(self.kernels) == 1 else f"a kernel of {self.module.name}"
        seen = {
            launch.kernel if launch.path else f"{launch.kernel} (from a file outside the project)"
            for launch in profile.launches
        }
        instead = f"it launches {', '.join(sorted(seen))}" if seen else "it launches no Triton kernel"
        raise KernelOptError(f"{self.subject.entry}() does not launch {wanted} on this workload: {instead}")

    def source_fault(self, edit: Edit) -> str | None:
        for path, content in edit.files.items():
            name = self.candidate_names.get(path, display_name(path))
            try:
                new = Module(decode_source(self.blobs[content], name), name)
            except KernelOptError as error:
                return str(error)
            if (kept := self._interface(path)) and (
                fault := signatures.broken_signature(self.snapshot.module(path), new, kept)
            ):
                return fault
        return None

    def _interface(self, path: str) -> set[str]:
        """The functions that callers rely on. A helper module may change along with the code that uses it."""
        public = signatures.public_functions(self.module) if path == self.subject.path and self.kernels else set()
        return public | ({self.subject.entry} if path == self.subject.entry_path else set())

    def stitch(self, text: str) -> Files:
        """The overlay in which the target's file has this text."""
        path = self.subject.path
        return self.blobs.add_files({path: encode_like(self.snapshot.contents[path], text)})


def find_regions(module: Module) -> list[Region]:
    regions = []
    for kernel in launched_kernels(module):
        node = kernel.node
        column = module.lines[node.lineno - 1].find(node.name, node.col_offset + len("def"))
        first = node.decorator_list[0].lineno
        regions.append(Region(node.name, first, node.end_lineno or node.lineno, node.lineno, max(column, 0)))
    return regions
