"""The files that jobs brought, laid out in the worker's scratch folder."""

import json
import re
import traceback
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Files
from kernelopt.jobs.wire import digest
from kernelopt.worker.adapters.failures import compiler_frames
from kernelopt.worker.adapters.helion import generated
from kernelopt.worker.adapters.helion.steering import MISSING


class FileStore:
    """Holds no state but the folder, so the judge and its runners agree on every path."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._trees = re.compile(re.escape(str(scratch)) + r"/trees/\w+/")

    def put(self, name: str, content: bytes) -> None:
        if digest(content) != name:
            raise KernelOptError("a file was damaged on its way to the worker")
        (self.scratch / "blobs").mkdir(exist_ok=True)
        (self.scratch / "blobs" / name).write_bytes(content)

    def read(self, name: str) -> bytes:
        return (self.scratch / "blobs" / name).read_bytes()

    def tree(self, files: Files) -> Path:
        return self.scratch / "trees" / digest(json.dumps(files, sort_keys=True).encode())[:16]

    def lay_out(self, files: Files) -> None:
        tree = self.tree(files)
        if tree.exists():
            return
        for path, name in files.items():
            if Path(path).is_absolute() or ".." in Path(path).parts:
                raise KernelOptError(f"a job names a file outside its snapshot: {path}")
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_bytes(self.read(name))

    def snapshot_path(self, file: str) -> str | None:
        """Code that Helion has generated counts as that of the file with its kernel."""
        file = generated.source_file(file)
        match = self._trees.match(file)
        return file[match.end() :] if match else None

    def anonymize(self, text: str) -> str:
        """The text with files named as the user knows them."""
        return re.sub(self._trees.pattern + r"\w+/", "", text)

    def locate(self, error: BaseException) -> tuple[str | None, int | None]:
        """The innermost place in the user's code: a path in the snapshot, and a line."""
        frame = self._innermost(error)
        return (self.snapshot_path(frame.filename), frame.lineno) if frame else (None, None)

    def explain(self, error: BaseException, overlay: Files | None = None) -> str:
        """An exception in one line, with that place."""
        place = ""
        if frame := self._innermost(error):
            place = f"{frame.filename}:{frame.lineno}: "
            if overlay and Path(frame.filename).is_relative_to(self.tree(overlay)):
                which = f"'s {frame.filename}" if len(overlay) > 1 else ""
                place = f"line {frame.lineno} of the candidate{which}: "
        *_, error = _causes(error)
        if isinstance(error, ModuleNotFoundError) and error.name == "helion":
            return self.anonymize(place + MISSING)
        # Triton's compiler puts an excerpt of the source first, and its message last.
        lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")] or [""]
        message = lines[-1] if lines[0].startswith("at ") else lines[0]
        ours = type(error).__module__.startswith("kernelopt.") and message
        text = message if ours else f"{type(error).__name__}: {message}"
        return self.anonymize(place + text).removesuffix(": ")[:600]

    def _innermost(self, error: BaseException) -> traceback.FrameSummary | None:
        frames = [
            frame
            for each in _causes(error)
            for frame in (*traceback.extract_tb(each.__traceback__), *compiler_frames(each, self.snapshot_path))
        ]
        for frame in (frame for frame in reversed(frames) if self.snapshot_path(frame.filename)):
            line = generated.source_line(frame.filename, frame.lineno or 0)
            return traceback.FrameSummary(generated.source_file(frame.filename), line, frame.name, lookup_line=False)
        return None


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain
