"""A project's recordings on disk. They are JSON and raw values, so reading one runs nothing.

.kernelopt/recordings/NAME.json      what one command called; NAME is a hash of the command
.kernelopt/recordings/values/HASH    the values that the calls name
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.recording import RecordedCall
from kernelopt.jobs.wire import digest
from kernelopt.system.files import DRAFT, NewerFormat, replace_file, require_format, writing
from kernelopt.system.spelling import relative_path

FORMAT = 1
HASH = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class Missed:
    """A kernel that was launched, but not from a call that can be made again."""

    file: str
    name: str
    reason: str


@dataclass(frozen=True)
class Recording:
    calls: tuple[RecordedCall, ...] = ()
    missed: tuple[Missed, ...] = ()
    format: int = FORMAT

    @property
    def values(self) -> set[str]:
        return {tensor.values for call in self.calls for tensor in call.tensors}


def together(recordings: Iterable[Recording]) -> Recording:
    """A call that several have made counts once, with all of their counts."""
    calls: dict[str, RecordedCall] = {}
    missed: dict[Missed, None] = {}
    for recording in recordings:
        missed |= dict.fromkeys(recording.missed)
        for call in recording.calls:
            tensors = tuple(replace(tensor, values="", kept=None) for tensor in call.tensors)
            key = repr(replace(call, tensors=tensors, count=0, backward=False, kernels=()))
            old = calls.get(key, replace(call, count=0))
            kernels = tuple(dict.fromkeys(old.kernels + call.kernels))
            calls[key] = replace(
                old, count=old.count + call.count, backward=old.backward or call.backward, kernels=kernels
            )
    return Recording(tuple(calls.values()), tuple(missed))


class Shelf:
    def __init__(self, project: Path) -> None:
        self.folder = project / ".kernelopt" / "recordings"

    def read(self) -> dict[str, Recording]:
        found = {}
        for file in sorted(self.folder.glob("*.json")):
            with contextlib.suppress(FileNotFoundError):  # another command has just cleared it
                found[file.stem] = _read(file)
        return found

    def values(self, name: str) -> bytes:
        with contextlib.suppress(OSError):
            if digest(content := (self.folder / "values" / name).read_bytes()) == name:
                return content
        raise KernelOptError(
            f"the recorded values {self.folder / 'values' / name} are missing or changed: record again"
        )

    def size(self, names: Iterable[str]) -> int:
        return sum(file.stat().st_size for name in names if (file := self.folder / "values" / name).is_file())

    def put(self, name: str, recording: Recording, values: Mapping[str, Path]) -> None:
        """In place of an earlier one of that name."""
        with self._changing():
            for each in recording.values & values.keys():
                replace_file(self.folder / "values" / each, values[each].read_bytes())
            replace_file(self.folder / f"{name}.json", json.dumps(encode(recording)).encode())

    def clear(self) -> None:
        with self._changing():
            for file in self.folder.glob("*.json"):
                file.unlink()

    def require_known_format(self) -> None:
        """A damaged recording passes, since it may be replaced or cleared."""
        for file in self.folder.glob("*.json"):
            try:
                _read(file)
            except NewerFormat:
                raise
            except (KernelOptError, FileNotFoundError):
                continue

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Values that no recording names go at the end, also those of a change that failed or was killed."""
        with writing(self.folder):
            (self.folder / "values").mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                self.require_known_format()
                try:
                    yield
                finally:
                    self._drop_unnamed()

    def _drop_unnamed(self) -> None:
        named = {name for each in self.read().values() for name in each.values}
        for file in (self.folder / "values").iterdir():
            if file.name not in named and HASH.fullmatch(file.name.removesuffix(DRAFT)):
                file.unlink()
        for draft in self.folder.glob(f"*.json{DRAFT}"):
            draft.unlink()


def _read(file: Path) -> Recording:
    status = file.stat()
    return _parsed(file, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=64)  # the editor asks at each request
def _parsed(file: Path, _changed: int, _size: int) -> Recording:
    try:
        content = json.loads(file.read_bytes())
        require_format(content["format"], FORMAT, file)
        recording = decode(Recording, content)
        if not all(HASH.fullmatch(name) for name in recording.values):
            raise ValueError("values are named by their hash")
        if not all(call.files and call.count > 0 and call.elements >= 0 for call in recording.calls):
            raise ValueError("a call has no file or no count")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise KernelOptError(
            f"the recording {file} is damaged ({error}); delete it, or run `kernelopt record --clear`"
        ) from error
    return recording


def stored_path(project: Path, file: Path | str) -> str:
    return relative_path(file, project)


def file_of(project: Path, path: str) -> Path:
    return Path(os.path.normpath(project / path))
