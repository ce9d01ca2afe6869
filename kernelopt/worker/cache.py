"""The files that a remote worker keeps between commands, by their hash, so that each travels once."""

import contextlib
import os
import tempfile
from pathlib import Path

from kernelopt.jobs.wire import digest

MOST_BYTES = 1 << 30


class Cache:
    """A folder that cannot be written, or a damaged file, only costs the transfer."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def get(self, name: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if self._folder and digest(content := (self._folder / name).read_bytes()) == name:
                (self._folder / name).touch()
                return content
        return None

    def put(self, content: bytes) -> None:
        if self._folder is None or self.get(name := digest(content)) is not None:
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self._folder)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
            Path(draft).replace(self._folder / name)

    def trim(self) -> None:
        """Those that were used last stay."""
        with contextlib.suppress(OSError):  # as when another worker trims it too
            files, total = {file: file.stat() for file in (self._folder.iterdir() if self._folder else ())}, 0
            for file in sorted(files, key=lambda file: -files[file].st_mtime):
                if (total := total + files[file].st_size) > MOST_BYTES:
                    file.unlink()
