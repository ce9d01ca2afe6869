"""Makes a target of a snapshot: finds its workload and its entry."""

import contextlib
from collections.abc import Mapping

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Subject
from kernelopt.settings import Settings
from kernelopt.source import entries, instrument, signatures
from kernelopt.source.encoding import encode_like
from kernelopt.source.module import Module
from kernelopt.targets.base import Request
from kernelopt.targets.links import files_of
from kernelopt.targets.recorded import recorded, why_missed
from kernelopt.targets.snapshot import Snapshot
from kernelopt.targets.triton import TritonTarget

NO_WORKLOAD = """\
{name} has no workload, so there is nothing to run {entry} on. Record one from a test or a script that uses it:

    kernelopt record -- pytest tests

Or add one to it, or to a file given as --workload:

    def get_inputs():
        return [torch.randn(4096, 4096)]  # the arguments of {entry}, at the sizes that matter to you"""


def triton_target(snapshot: Snapshot, request: Request, settings: Settings, needs_kernel: bool = False) -> TritonTarget:
    (file, workload), name = files_of(request, settings.root), request.name
    path, workload_path = snapshot.path_of(file), snapshot.path_of(workload)
    module = snapshot.module(path)
    modules = {workload_path: snapshot.module(workload_path), path: module}
    kernels = entries.kernel_names(module)
    if needs_kernel and not kernels:
        raise KernelOptError(
            f"{module.name} has no @triton.jit kernel and no @helion.kernel; "
            f"if it has a model, name that, as in {module.name}::Net"
        )
    blobs, counting, has_inputs = Blobs(), instrument.counting(module), entries.has_inputs(modules[workload_path])
    calls = (
        None
        if has_inputs or workload != file
        else recorded(snapshot, request, settings.root, settings.max_calls, blobs)
    )
    if calls:
        places = [(call.files[0], call.function) for call in calls.replay.calls]
    elif has_inputs:
        places = [_find_entry(modules, path, name, kernels)]
    else:
        raise _no_workload(modules, path, request, settings, kernels)

    used = set[str]().union(*(snapshot.imported_by(each) for each, _ in places), snapshot.imported_by(path))
    subject = Subject(
        blobs.add_files(snapshot.contents),
        tuple(snapshot.roots),
        path,
        workload_path,
        *places[0],
        settings.arch,
        settings.timeout,
        promoted=blobs.add_files(_promoted(snapshot, used)),
        counting=blobs.add_files({path: encode_like(snapshot.contents[path], counting)} if counting else {}),
        seed=settings.seed,
        terms=settings.terms,
        memory_gb=settings.memory_gb,
        between=tuple(sorted(snapshot.importers_of(path, among=used) - {path})),
        recording=calls.files if calls else {},
        weights=calls.weights if calls else (),
    )
    # The store and the pages take only real text, where a file's name may be any bytes.
    label = (
        (f"{module.name}::{name}" if name else module.name).encode(errors="surrogateescape").decode(errors="replace")
    )
    return TritonTarget(label, snapshot, subject, blobs, module, (name,) if name and name in kernels else kernels)


def _no_workload(
    modules: Mapping[str, Module], path: str, request: Request, settings: Settings, kernels: tuple[str, ...]
) -> KernelOptError:
    name, (first, *_) = request.name, modules.values()
    try:
        entry = f"{_find_entry(modules, path, name, kernels)[1]}()"
    except KernelOptError:
        if name and name not in kernels:
            raise
        entry = "its launcher"
    missed = why_missed(request.file, settings.root, name)
    return KernelOptError(NO_WORKLOAD.format(name=first.name, entry=entry) + (f"\n\n{missed}." if missed else ""))


def _promoted(snapshot: Snapshot, paths: set[str]) -> dict[str, bytes]:
    """Those of the files that change for the float64 run."""
    found = {}
    for each in sorted(paths):
        if b"triton" in snapshot.contents[each] or b"helion" in snapshot.contents[each]:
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
