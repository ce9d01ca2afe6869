"""The files that jobs brought, laid out in the worker's scratch folder."""

import json
import re
import traceback
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Files
from kernelopt.jobs.wire import digest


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
            (tree / path).write_bytes((self.scratch / "blobs" / name).read_bytes())

    def snapshot_path(self, file: str) -> str | None:
        match = self._trees.match(file)
        return file[match.end() :] if match else None

    def anonymize(self, text: str) -> str:
        """The text with files named as the user knows them."""
        return re.sub(self._trees.pattern + r"\w+/", "", text)

    def explain(self, error: BaseException, overlay: Files | None = None) -> str:
        """An exception in one line, with the innermost place in the user's code."""
        place = ""
        while True:
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if self.snapshot_path(frame.filename)
            ]
            if frames:
                file, line = frames[-1].filename, frames[-1].lineno
                edited = overlay and Path(file).is_relative_to(self.tree(overlay))
                place = f"line {line} of the candidate: " if edited else f"{file}:{line}: "
            if error.__cause__ is None:
                break
            error = error.__cause__
        # Triton's compiler puts an excerpt of the source first, and its message last.
        lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")] or [""]
        message = lines[-1] if lines[0].startswith("at ") else lines[0]
        return self.anonymize(f"{place}{type(error).__name__}: {message}").removesuffix(": ")[:600]
