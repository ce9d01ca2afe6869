"""The change from a git revision to the working tree."""

import dataclasses
import os
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.targets.base import Request
from kernelopt.targets.change import Change, Side, compare, same_text, shown, workload_under_test
from kernelopt.targets.gathering import Gathering
from kernelopt.targets.links import files_of
from kernelopt.targets.recorded import callers
from kernelopt.targets.revision import Revision
from kernelopt.targets.trees import Tree


def change_since(revision: str, request: Request, project: Path) -> Change:
    (file, workload), disk = files_of(request, project), Tree(request.unsaved)
    disk.read(file)  # for its message, which is clearer than git's about a folder that does not exist
    with Revision(file.parent, revision) as past:
        if past.committed(file) is None:
            raise KernelOptError(f"{request.file} is not in the revision {revision}, so it has no baseline there")
        if request.workload:
            past.from_disk.add(workload)
        roots = _source_folders(past.top, project)
        given = [file, workload, *filter(past.has, callers(request, project))]
        old, new = (Gathering(given, project, tree, roots) for tree in (past, disk))
        if request.workload and _differs(workload, past) and workload in old.loaded_by(file) | new.loaded_by(file):
            raise workload_under_test(workload)

        old.add(filter(past.has, new.files()))
        baseline, candidate = Side(old, old.loaded_by(*given)), Side(new, new.loaded_by(*given))
        borrowed = [each for each in old.files() if past.borrows(each) and _differs(each, past)]
        used = sorted(shown(each) for each in borrowed if each in baseline.loaded or baseline.names(each))
        moves = {each: each if disk.has(each) else None for each in (*old.files(), *new.files())}
        change = compare(baseline, candidate, file, moves, {})
    shared = [f"both sides had the working tree's {', '.join(used)}"] if used else []
    return dataclasses.replace(change, notes=(*shared, *change.notes), commit=past.commit)


def _differs(file: Path, past: Revision) -> bool:
    committed = past.committed(file)
    return committed is None or not same_text(committed, Tree().read(file))


def _source_folders(top: Path, project: Path) -> list[Path]:
    """From these, an editable install or PYTHONPATH would give the baseline the working tree's code."""
    listed = [Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    sources = [folder for folder in (project / "src", top / "src") if not (folder / "__init__.py").exists()]
    return [folder for folder in (*listed, *sources, top) if folder.is_relative_to(top) and folder.is_dir()]
