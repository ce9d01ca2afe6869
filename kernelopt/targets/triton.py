"""A file of Triton kernels with their launchers; or, as a baseline, a file with none of its own."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Edit, Files, Profile, Subject
from kernelopt.settings import Settings
from kernelopt.source import entries, instrument, signatures
from kernelopt.source.encoding import decode_source, encode_like
from kernelopt.source.kernels import find_kernels, launched_kernels
from kernelopt.source.module import Module
from kernelopt.targets.base import Region, Request
from kernelopt.targets.snapshot import Snapshot, display_name

NO_WORKLOAD = """\
{name} has no workload, so there is nothing to run {entry} on. Add one to it, or to a file given as --workload:

    def get_inputs():
        return [torch.randn(4096, 4096)]  # the arguments of {entry}, at the sizes that matter to you"""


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


def triton_target(snapshot: Snapshot, request: Request, settings: Settings, needs_kernel: bool = False) -> TritonTarget:
    file, name, workload = request.file.resolve(), request.name, (request.workload or request.file).resolve()
    path, workload_path = snapshot.path_of(file), snapshot.path_of(workload)
    module = snapshot.module(path)
    modules = {workload_path: snapshot.module(workload_path), path: module}
    kernels = tuple(kernel.name for kernel in find_kernels(module))
    if needs_kernel and not kernels:
        raise KernelOptError(f"{module.name} has no @triton.jit kernel")
    entry_path, entry = _find_entry(modules, path, name, kernels)
    if not entries.has_inputs(modules[workload_path]):
        raise KernelOptError(NO_WORKLOAD.format(name=display_name(workload_path), entry=f"{entry}()"))

    blobs, counting = Blobs(), instrument.counting(module)
    subject = Subject(
        blobs.add_files(snapshot.contents),
        tuple(snapshot.roots),
        path,
        workload_path,
        entry_path,
        entry,
        settings.arch,
        settings.timeout,
        promoted=blobs.add_files(_promoted(snapshot, path)),
        counting=blobs.add_files({path: encode_like(snapshot.contents[path], counting)} if counting else {}),
        seed=settings.seed,
        terms=settings.terms,
        memory_gb=settings.memory_gb,
    )
    label = f"{module.name}::{name}" if name else module.name
    return TritonTarget(label, snapshot, subject, blobs, module, (name,) if name and name in kernels else kernels)


def _promoted(snapshot: Snapshot, path: str) -> dict[str, bytes]:
    """The files that change for the float64 run, among the kernel's and those that it imports."""
    found = {}
    for each in sorted(snapshot.imported_by(path)):
        if b"triton" in snapshot.contents[each]:
            with contextlib.suppress(KernelOptError):  # an import that is never made may name a broken file
                module = snapshot.module(each)
                if (text := instrument.promoted(module)) != module.text:
                    found[each] = encode_like(snapshot.contents[each], text)
    return found


def _find_entry(
    modules: Mapping[str, Module], path: str, name: str | None, kernels: tuple[str, ...]
) -> tuple[str, str]:
    target = modules[path]
    if name and name not in kernels:
        for place, module in modules.items():
            if name in entries.top_level_names(module):
                return place, name
        known = f"; its kernels: {', '.join(kernels)}" if kernels else ""
        raise KernelOptError(f"{target.name} has no kernel or function named {name}{known}")
    for place, module in modules.items():
        if entry := entries.conventional_entry(module):
            return place, entry
    if not kernels:
        return path, _only_public_function(target)
    launchers = entries.launchers(target, name)
    if len(launchers) == 1:
        return path, launchers[0]
    if launchers:
        raise KernelOptError(
            f"several functions in {target.name} launch a kernel ({', '.join(launchers)}): "
            f"name the one that the workload calls, as in {target.name}::{launchers[0]}, or add a run() that calls it"
        )
    raise KernelOptError(
        f"no top-level function in {target.name} launches {name or 'a kernel'}: add a run(...) that does, "
        "and a get_inputs() with its arguments, to that file or to one given as --workload"
    )


def _only_public_function(module: Module) -> str:
    public = sorted(signatures.public_functions(module))
    if len(public) == 1:
        return public[0]
    if public:
        raise KernelOptError(
            f"{module.name} has no kernel, and several public functions ({', '.join(public)}): "
            f"name the one that the workload calls, as in {module.name}::{public[0]}"
        )
    raise KernelOptError(
        f"{module.name} has no kernel and no public function: add a run(...), or a Model with get_init_inputs(), "
        f"or name the entry, as in {module.name}::name"
    )
