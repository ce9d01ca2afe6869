"""The recorded calls that serve as a file's workload."""

import contextlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import encode
from kernelopt.jobs.recording import CALLS, RecordedCall, Replay
from kernelopt.jobs.records import Files
from kernelopt.recordings.shelf import Shelf, file_of, stored_path, together
from kernelopt.source import entries
from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module
from kernelopt.targets.base import Request
from kernelopt.targets.links import files_of, place_of
from kernelopt.targets.snapshot import Snapshot, display_name
from kernelopt.targets.trees import read


@dataclass(frozen=True)
class Recorded:
    replay: Replay
    files: Files

    @property
    def weights(self) -> tuple[float, ...]:
        counts = [call.count for call in self.replay.calls]
        return tuple(count * len(counts) / sum(counts) for count in counts)


def calls_of(file: Path, project: Path, name: str | None = None) -> list[RecordedCall]:
    """Those that launch a kernel of the file. `name` is a kernel, or a function that was called."""
    path = stored_path(project, place_of(file, project))
    return [
        call
        for call in together(Shelf(project).read().values()).calls
        if any(use.file == path and name in (None, use.name, *use.launchers, call.function) for use in call.kernels)
    ]


def callers(request: Request, project: Path) -> list[Path]:
    """The files that the recorded calls name, if those will be the workload. They have to be in the snapshot."""
    file, workload = files_of(request, project)
    if workload != file:
        return []
    with contextlib.suppress(KernelOptError):  # whoever reads the file next says what is wrong with it
        if entries.has_inputs(Module(decode_source(read(file, request.unsaved), file.name))):
            return []
    named = {file_of(project, path) for call in calls_of(file, project) for path in call.files}
    return sorted(each for each in named if each.is_file())


def why_missed(file: Path, project: Path, name: str | None) -> str | None:
    missed = together(Shelf(project).read().values()).missed
    here = (each for each in missed if file_of(project, each.file).resolve() == file.resolve())
    ours = (each for each in here if name in (None, each.name))
    return next((f"{each.name} was launched while recording, but {each.reason}" for each in ours), None)


def recorded(snapshot: Snapshot, request: Request, project: Path, most: int, blobs: Blobs) -> Recorded | None:
    found = calls_of(request.file, project, request.name)
    if not found:
        return None
    paths = {stored_path(project, origin): path for path, origin in snapshot.origins.items()}
    there = [call for call in found if {*call.files} <= paths.keys()]
    placed = [replace(call, files=tuple(map(paths.__getitem__, call.files)), kernels=()) for call in there]
    names = {path: entries.top_level_names(snapshot.module(path)) for path in {call.files[0] for call in placed}}
    calls = [call for call in placed if call.function.partition(".")[0] in names[call.files[0]]]
    if not calls:
        gone = f"{found[0].function}() of {display_name(placed[0].files[0]) if placed else found[0].files[0]}"
        raise KernelOptError(f"the recorded calls are of {gone}, which no longer exists: record them again")
    # No call has been timed yet, so the elements that it is given stand for its time.
    calls.sort(key=lambda call: -call.count * call.elements)
    replay, shelf = Replay(tuple(calls[:most]), len(calls[most:])), Shelf(project)
    values = {tensor.values: shelf.values(tensor.values) for call in replay.calls for tensor in call.tensors}
    return Recorded(replay, blobs.add_files({CALLS: json.dumps(encode(replay)).encode(), **values}))
