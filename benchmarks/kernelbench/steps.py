"""What is done with one problem. Each step starts with empty caches."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.deadline import Deadline

FIELDS = ("outcome", "speedup", "baseline_ms", "factors", "changes", "reason", "seconds")
SHORTEST_S = 90.0
COMPILING_SHARE = 0.85  # of the comparators' time. The rest is for timing those that have compiled


@dataclass(frozen=True)
class Steps:
    deadline: Deadline
    longest_s: float  # for one command

    def comparators(self, problem: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.deadline.require(SHORTEST_S)
            seconds = str(COMPILING_SHARE * self.longest_s)
            return self._json(Path(folder), "benchmarks.kernelbench.timing", str(problem), "--seconds", seconds)

    def optimize(self, problem: Path, *flags: str) -> dict[str, Any]:
        """`measured` is the export's speed-up in another process, and 1 where the baseline was kept."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            self.deadline.require(SHORTEST_S)
            return self._measured(problem, Path(name), self._search(problem, Path(name), *flags))

    def agents(self, problem: Path, project: Path) -> dict[str, Any] | None:
        """Takes the project's one run as far as it can go. None while that waits for replies."""
        self.deadline.require(SHORTEST_S)
        if run := next(project.glob(".kernelopt/runs/*"), None):
            result = self._json(project, "kernelopt", "resume", run.name, "--apply", "--format", "json")
        else:
            result = self._search(problem, project, "--llm", "MODEL", "--llm-batch", "--iterations", "1")
        return None if result["outcome"] == "waiting" else self._measured(problem, project, result)

    def _search(self, problem: Path, project: Path, *flags: str) -> dict[str, Any]:
        project.mkdir(parents=True, exist_ok=True)
        (project / "pyproject.toml").touch()
        shutil.copy(problem, project)
        return self._json(project, "kernelopt", "optimize", problem.name, "--apply", "--format", "json", *flags)

    def _measured(self, problem: Path, project: Path, result: dict[str, Any]) -> dict[str, Any]:
        found = {field: result[field] for field in FIELDS} | {"measured": 1.0}
        if result["export"]:
            words = ("benchmarks.kernelbench.timing", str(problem), str(project / result["export"]))
            timed = self._json(project, *words)
            found |= {"measured": timed["speedup"], "default_ms": timed["default_ms"]}
        return found

    def _json(self, folder: Path, *words: str) -> dict[str, Any]:
        caches = {f"{name}_CACHE_DIR": str(folder / ".caches" / name) for name in ("TRITON", "TORCHINDUCTOR")}
        output = self.deadline.run_module(words, folder, self.longest_s, (), **caches).stdout
        return dict(json.loads(output[output.index("{") :]))
