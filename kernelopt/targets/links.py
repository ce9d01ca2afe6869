"""Which path stands for a file that is a symbolic link, or that one leads to."""

from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.recordings.shelf import Shelf, file_of
from kernelopt.targets.base import Request


def place_of(file: Path, project: Path) -> Path:
    """Python imports a module from where its link lies. So a link counts if it was recorded, or is in a package."""
    real, given = file.resolve(), file.parent.resolve() / file.name
    if given != real and (given.parent / "__init__.py").is_file():
        return given
    recorded = _recorded_files(project)
    places = (each for each in (given, real, *sorted(recorded)) if each in recorded)
    return next((each for each in places if each.resolve() == real), real)


def files_of(request: Request, project: Path) -> tuple[Path, Path]:
    """Its own, and its workload's."""
    file = place_of(request.file, project)
    if request.workload is None or request.workload.resolve() == file.resolve():
        return file, file
    return file, place_of(request.workload, project)


def _recorded_files(project: Path) -> set[Path]:
    try:
        calls = [call for recording in Shelf(project).read().values() for call in recording.calls]
    except KernelOptError:  # a file with a workload of its own does not need them
        return set()
    return {file_of(project, path) for path in {use.file for call in calls for use in call.kernels}}
