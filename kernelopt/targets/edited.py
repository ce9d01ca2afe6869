"""A target with someone's own edit of it, and the checks that the two sides really differ as the user thinks."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit, Profile
from kernelopt.settings import Settings
from kernelopt.source.encoding import decode_source
from kernelopt.source.entries import kernel_names
from kernelopt.source.helion import find_helion_kernels
from kernelopt.source.kernels import find_launches
from kernelopt.source.module import Module
from kernelopt.targets.assembly import triton_target
from kernelopt.targets.base import Request
from kernelopt.targets.change import Change, shown
from kernelopt.targets.load import load_target
from kernelopt.targets.trees import read
from kernelopt.targets.triton import TritonTarget


@dataclass(frozen=True)
class Edited:
    target: TritonTarget
    edit: Edit
    change: Change

    def name_of(self, path: str) -> str:
        """The file that the user opens to see the candidate's lines."""
        file = self.change.sources.get(path) or self.change.snapshot.origins.get(path)
        return shown(file) if file else path

    def require_exercised(self, profile: Profile) -> None:
        """Raises unless the workload runs the baseline's own code."""
        target, snapshot = self.target, self.change.snapshot
        path, entry = target.subject.path, target.subject.entry
        theirs = {file for place, file in self.change.sources.items() if file != snapshot.origins[place]}
        edited = _kernels(self.change.overlay.values())
        if target.subject.entry_path == path:  # a baseline may wrap a library's kernel, of which the edit is a copy
            edited &= _kernels(snapshot.contents[each] for each in self.change.overlay)
        for launch in profile.launches:
            if snapshot.origins.get(launch.path or "") in theirs or (not launch.path and launch.kernel in edited):
                raise KernelOptError(
                    f"no verdict: on the baseline's side too, {entry}() launches {launch.kernel} from outside the "
                    f"baseline, so both sides may run the same code; import it from {target.module.name}, by name"
                )
        # A file of @triton.jit helpers is exercised by the kernels that use them.
        users = (launch.path for launch in profile.launches if launch.path and launch.path != path)
        launches = find_launches(target.module) or find_helion_kernels(target.module)
        if launches or not any(path in snapshot.imported_by(user) for user in users):
            target.require_exercised(profile)


def load_edited(change: Change, request: Request, settings: Settings) -> Edited:
    if not any(map(_may_have_kernel, change.loaded)):
        raise KernelOptError(
            "neither the baseline nor the candidate has a @triton.jit kernel or a Helion one, or imports one; "
            "a PyTorch model is verified against its export, as in `kernelopt verify net.py net_kernelopt.py`"
        )
    names = {path: shown(file) for path, file in change.sources.items()}
    target = replace(triton_target(change.snapshot, request, settings), candidate_names=names)
    subject = target.subject
    if not target.kernels and subject.path not in change.snapshot.imported_by(subject.entry_path):
        raise KernelOptError(
            f"no verdict: {request.workload} has the entry {subject.entry}() but does not import {request.file}, "
            "so both sides would run the same code"
        )
    return Edited(target, Edit(target.blobs.add_files(change.overlay)), change)


def load_export(request: Request, export: Path, settings: Settings) -> Edited:
    """A model, with an export of it as the candidate."""
    target = load_target(request, settings, needs_kernel=True)
    if not target.subject.model:
        raise KernelOptError(f"{export} is a model's export, so its baseline is the file with that model")
    overlay = {target.subject.path: read(export, {})}
    change = Change(target.snapshot, overlay, {target.subject.path: export.resolve()}, (), ())
    return Edited(target, Edit(target.blobs.add_files(overlay)), change)


def _may_have_kernel(content: bytes) -> bool:
    try:
        return (b"jit" in content or b"helion" in content) and bool(kernel_names(Module(decode_source(content, ""))))
    except KernelOptError:
        return True  # its syntax error is the more useful message


def _kernels(contents: Iterable[bytes]) -> set[str]:
    names: set[str] = set()
    for content in contents:
        with contextlib.suppress(KernelOptError):
            names.update(kernel_names(Module(decode_source(content, ""))))
    return names
