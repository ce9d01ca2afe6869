"""A file of Triton or Helion kernels with their launchers; or, as a baseline, a file with none of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Edit, Files, Launch, Profile, Subject
from kernelopt.source import fitting, signatures
from kernelopt.source.encoding import decode_source, encode_like
from kernelopt.source.helion import find_helion_kernels
from kernelopt.source.kernels import launched_kernels
from kernelopt.source.module import Module
from kernelopt.source.project import Project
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
    _projects: dict[object, Project] = field(default_factory=dict, init=False, repr=False, compare=False)

    def owns(self, launch: Launch) -> bool:
        """Whether it is of a kernel that may be edited."""
        return launch.path == self.subject.path and launch.kernel in self.kernels

    def project(self, overlay: Files | None = None) -> Project:
        files = self.subject.files | (overlay or {})
        if (key := tuple(files.items())) not in self._projects:
            self._projects[key] = Project({path: self.blobs[name] for path, name in files.items()}, self.subject.roots)
        return self._projects[key]

    def require_exercised(self, profile: Profile) -> None:
        if not self.kernels:
            return
        if any(map(self.owns, profile.launches)):
            return
        wanted = self.kernels[0] if len(self.kernels) == 1 else f"a kernel of {self.module.name}"
        seen = {self._with_its_file(launch) for launch in profile.launches}
        instead = f"it launches {', '.join(sorted(seen))}" if seen else "it launches no Triton kernel"
        raise KernelOptError(f"{self.subject.entry}() does not launch {wanted} on this workload: {instead}")

    def _with_its_file(self, launch: Launch) -> str:
        if launch.path == self.subject.path:
            return launch.kernel
        return f"{launch.kernel} (from {display_name(launch.path) if launch.path else 'a file outside the project'})"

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
        return fitting.broken_launch(self.project(), self.project(edit.files), edit.files)

    def _interface(self, path: str) -> set[str]:
        """The functions that callers rely on. A helper module may change along with the code that uses it."""
        public = signatures.public_functions(self.module) if path == self.subject.path and self.kernels else set()
        return public | ({self.subject.entry} if path == self.subject.entry_path else set())

    def stitch(self, text: str) -> Files:
        """The overlay in which the target's file has this text."""
        path = self.subject.path
        return self.blobs.add_files({path: encode_like(self.snapshot.contents[path], text)})

    def overlay(self, earlier: Files, texts: Mapping[str, str]) -> Files:
        """The earlier one, after these files have been given these texts. It holds no file that is as it was."""
        contents = {path: encode_like(self.snapshot.contents[path], text) for path, text in texts.items()}
        files = earlier | self.blobs.add_files(contents)
        return {path: name for path, name in files.items() if name != self.subject.files[path]}


def find_regions(module: Module) -> list[Region]:
    regions = []
    nodes = [each.node for each in launched_kernels(module)] + [each.node for each in find_helion_kernels(module)]
    for node in sorted(nodes, key=lambda node: node.lineno):
        column = module.lines[node.lineno - 1].find(node.name, node.col_offset + len("def"))
        first = node.decorator_list[0].lineno
        regions.append(Region(node.name, first, node.end_lineno or node.lineno, node.lineno, max(column, 0)))
    return regions
