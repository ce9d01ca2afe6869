"""A PyTorch model as a target. Its baseline is torch.compile, and a candidate is an export beside its file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.exports.reading import read_export
from kernelopt.exports.writing import MARK
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Edit, Profile, Subject
from kernelopt.settings import Settings
from kernelopt.source import entries
from kernelopt.source.models import CONVENTIONAL, model_name
from kernelopt.source.module import Module
from kernelopt.targets.base import Request
from kernelopt.targets.links import files_of
from kernelopt.targets.snapshot import Snapshot
from kernelopt.targets.triton import TritonTarget

NO_INPUTS = """\
{name} has no inputs for its model. Add them to it, or to a file given as --workload:

    def get_inputs():
        return [torch.randn(64, 3, 224, 224)]  # the arguments of forward(); a dict for keyword arguments

    def get_init_inputs():
        return []  # those of {entry}(), if it has any"""


@dataclass(frozen=True)
class ModelTarget(TritonTarget):
    """`module` is the export, which is a file of Triton kernels like any other."""

    @classmethod
    def of(cls, label: str, snapshot: Snapshot, subject: Subject, blobs: Blobs) -> "ModelTarget":
        """An earlier export is no part of the baseline, so the module starts empty."""
        return cls(label, snapshot, subject, blobs, Module("", subject.path.rpartition("/")[2]), ())

    def require_exercised(self, profile: Profile) -> None:
        """A model with no generated kernel has nothing to gain, and its result says so."""

    def source_fault(self, edit: Edit) -> str | None:
        if set(edit.files) != {self.subject.path}:
            return "it changes other files than the export"
        try:
            read_export(self.blobs[edit.files[self.subject.path]])
        except KernelOptError as error:
            return str(error)
        return None


def is_export(content: bytes) -> bool:
    return MARK.encode() in content[:1000]


def model_in(snapshot: Snapshot, request: Request, settings: Settings) -> str | None:
    """The name of the model that the request is for, if it is for one."""
    module = snapshot.module(snapshot.path_of(files_of(request, settings.root)[0]))
    if entries.kernel_names(module):
        return None
    if request.name and request.name not in entries.top_level_names(module):
        raise KernelOptError(f"{module.name} has no kernel and no model named {request.name}")
    return request.name or model_name(module)


def model_target(snapshot: Snapshot, request: Request, settings: Settings, entry: str) -> ModelTarget:
    file, workload = files_of(request, settings.root)
    home, workload_path = snapshot.path_of(file), snapshot.path_of(workload)
    name = snapshot.module(home).name
    if not entries.has_inputs(snapshot.module(workload_path)):
        raise KernelOptError(NO_INPUTS.format(name=snapshot.module(workload_path).name, entry=entry))
    if settings.terms.assume:
        raise KernelOptError("--assume is for kernels: a model's export serves only the shapes of its get_inputs()")
    export = _export_beside(file, entry)
    path, earlier = f"{home.rpartition('/')[0]}/{export.name}", export.read_bytes() if export.exists() else b""
    if earlier and not is_export(earlier):
        raise KernelOptError(f"the result would be {export.name}, which is a file of your own: rename that")
    snapshot = replace(
        snapshot, contents=snapshot.contents | {path: earlier}, origins=snapshot.origins | {path: export}
    )
    blobs = Blobs()
    subject = Subject(
        blobs.add_files(snapshot.contents),
        tuple(snapshot.roots),
        path,
        workload_path,
        home,
        entry,
        settings.arch,
        settings.timeout,
        seed=settings.seed,
        terms=settings.terms,
        memory_gb=settings.memory_gb,
        model=True,
    )
    label = (f"{name}::{entry}" if request.name else name).encode(errors="surrogateescape").decode(errors="replace")
    return ModelTarget.of(label, snapshot, subject, blobs)


def _export_beside(file: Path, entry: str) -> Path:
    """Under a name that `import` takes."""
    words = [file.stem, *[entry.lower()] * (entry not in CONVENTIONAL), "kernelopt"]
    stem = re.sub(r"\W", "_", "_".join(words))
    return file.with_name(f"{stem if stem.isidentifier() else f'model_{stem}'}.py")
