"""What is done with one problem. Each step starts with empty caches."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.deadline import Deadline

FIELDS = ("outcome", "speedup", "baseline_ms", "factors", "changes", "reason", "seconds")
SHORTEST_S, LONGEST_S = 60.0, 1200.0


@dataclass(frozen=True)
class Steps:
    deadline: Deadline

    def comparators(self, problem: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.deadline.require(SHORTEST_S)
            return self._json(Path(folder), "benchmarks.kernelbench.timing", str(problem))

    def optimize(self, problem: Path, *flags: str) -> dict[str, Any]:
        """`measured` is the export's speed-up in another process, and 1 where the baseline was kept."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            self.deadline.require(SHORTEST_S)
            (Path(name) / "pyproject.toml").touch()
            shutil.copy(problem, name)
            result = self._json(
                Path(name), "kernelopt", "optimize", problem.name, "--apply", "--format", "json", *flags
            )
            found = {field: result[field] for field in FIELDS}
            return found | {
                "measured": self.measure(problem, Path(name) / result["export"]) if result["export"] else 1.0
            }

    def measure(self, problem: Path, export: Path) -> float:
        return float(self._json(export.parent, "benchmarks.kernelbench.timing", str(problem), str(export))["speedup"])

    def _json(self, folder: Path, *words: str) -> dict[str, Any]:
        caches = {f"{name}_CACHE_DIR": str(folder / ".caches" / name) for name in ("TRITON", "TORCHINDUCTOR")}
        output = self.deadline.run_module(words, folder, LONGEST_S, (), **caches).stdout
        return dict(json.loads(output[output.index("{") :]))
