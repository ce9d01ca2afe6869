"""Diffs between the versions that a run's folder holds."""

from dataclasses import dataclass

from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.records import Files
from kernelopt.source.encoding import unified_diff
from kernelopt.targets.snapshot import display_name


@dataclass(frozen=True)
class Versions:
    baseline: Files
    blobs: Blobs

    def diff(self, old: Files, new: Files) -> str | None:
        """Both are laid over the baseline. None where a file is missing or is not source."""
        before, after = self.baseline | old, self.baseline | new
        try:
            return "".join(
                unified_diff(display_name(path), self.blobs[before[path]], self.blobs[name])
                for path, name in after.items()
                if name != before[path]
            )
        except (LookupError, SyntaxError, UnicodeError):
            return None
