"""File contents, named by their hash."""

from collections.abc import Mapping

from kernelopt.jobs.records import Files
from kernelopt.jobs.wire import digest


class Blobs:
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def __getitem__(self, name: str) -> bytes:
        return self._contents[name]

    def add(self, content: bytes) -> str:
        name = digest(content)
        self._contents[name] = content
        return name

    def add_files(self, contents: Mapping[str, bytes]) -> Files:
        return {path: self.add(content) for path, content in contents.items()}
