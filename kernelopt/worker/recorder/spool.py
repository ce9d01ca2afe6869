"""What a process has found, as lines of JSON. They are written at once, since it may end without warning."""

import atexit
import collections
import contextlib
import hashlib
import json
import os
import secrets
import threading
from pathlib import Path
from typing import Any


class Spool:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._said: set[str] = set()
        self._begin()
        os.register_at_fork(after_in_child=self._begin)
        atexit.register(self._flush)

    def _begin(self) -> None:
        self._file, self._lock = self._folder / f"{secrets.token_hex(8)}.jsonl", threading.RLock()
        self._counts: collections.Counter[str] = collections.Counter()
        self._written: collections.Counter[str] = collections.Counter()

    def once(self, **entry: Any) -> None:
        if (line := json.dumps(entry)) not in self._said:
            self._said.add(line)
            self._write(line)

    def warn(self, message: str) -> None:
        self.once(warning=message)

    def count(self, call: str, times: int) -> None:
        """A process that is killed loses at most a ninth of its count."""
        with self._lock:
            self._counts[call] += times
            if self._counts[call] > self._written[call] * 9 // 8:
                self._write_count(call)

    def keep(self, contents: list[bytes]) -> list[str] | None:
        """Their names; None if they would pass the limit, which all of the command's processes share."""
        names, folder = [hashlib.sha256(content).hexdigest() for content in contents], self._folder / "values"
        sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
        if sum((sizes | dict(zip(names, map(len, contents), strict=True))).values()) > self._most_bytes:
            return None
        for name, content in zip(names, contents, strict=True):
            if name not in sizes:
                draft = self._file.with_suffix(f".{threading.get_ident()}")
                draft.write_bytes(content)
                draft.replace(folder / name)
        return names

    def _flush(self) -> None:
        for call in self._counts - self._written:
            self._write_count(call)

    def _write_count(self, call: str) -> None:
        self._write(json.dumps({"key": call, "count": self._counts[call] - self._written[call]}))
        self._written[call] = self._counts[call]

    def _write(self, line: str) -> None:
        # A process may outlive the command, and with that the folder.
        with self._lock, contextlib.suppress(OSError), self._file.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
