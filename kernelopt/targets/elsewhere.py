"""What to tell someone who has named a launcher's file, where the target is the file with the kernels."""

from kernelopt.source.kernels import find_kernels, indexed_calls
from kernelopt.source.project import Project, Symbol
from kernelopt.targets.snapshot import Snapshot, display_name


def no_kernel_message(snapshot: Snapshot, path: str) -> str:
    project = Project(snapshot.contents, tuple(snapshot.roots))
    meanings = (each for call in indexed_calls(project.module(path)) for each in project.meanings(path, call.callee))
    kernels = [
        f"{display_name(each.path)}::{each.name}"
        for each in meanings
        if isinstance(each, Symbol) and each.name in (kernel.name for kernel in find_kernels(project.module(each.path)))
    ]
    message = f"{display_name(path)} has no @triton.jit kernel"
    if not kernels:
        return message
    return (
        f"{message}, but launches {', '.join(sorted(set(kernels)))}: name the kernel's file as the target, "
        "and its launches here are edited too"
    )
