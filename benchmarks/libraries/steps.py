"""What is done with one kernel. Each has a copy of its package, and each script is recorded once."""

import importlib.util
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from benchmarks.deadline import Deadline, Failed
from benchmarks.libraries.items import PACKAGES, Item
from benchmarks.result_file import machine_of

FIELDS = ("outcome", "speedup", "baseline_ms", "reason", "changes", "candidates", "diff", "seconds")
SCRIPT_LIMIT_S = 180.0
CHECKS_S = 45.0  # that are kept for the scripts' last run
SHORTEST_RUN_S = 60.0
ABSENT = 'raise ModuleNotFoundError("the benchmark does without it", name=__name__)\n'


@dataclass(frozen=True)
class Steps:
    folder: Path
    deadline: Deadline
    budget: float
    trial: bool  # the scripts run at small sizes, in Triton's interpreter

    def __post_init__(self) -> None:
        # Both packages import it if it is there, which takes each of a run's processes several seconds.
        (self.folder / "transformers.py").write_text(ABSENT)

    def record(self, item: Item) -> None:
        project = _with_package(item, self._recorded(item))
        # fla would keep what its autotuners chose while the other scripts shared the GPU, and that as the baseline.
        self._run_script(["kernelopt", "record", "--", sys.executable, "-m"], item, project, FLA_CACHE_RESULTS="0")

    def optimize(self, item: Item) -> dict[str, Any]:
        (deadline := self.deadline.earlier(CHECKS_S)).require(SHORTEST_RUN_S)
        project = shutil.copytree(self._recorded(item), self.folder / "copies" / item.key)
        target = f"{PACKAGES[item.library]}/{item.file}::{item.kernel}"
        words = ["kernelopt", "optimize", target, "--apply", "--budget", str(self.budget), "--format", "json"]
        words += ["--accept-unmeasured"] * self.trial
        done = deadline.run_module(words, project, 3 * self.budget, [project, self.folder])
        result = json.loads(done.stdout)
        return {name: result[name] for name in FIELDS} | {"machine": machine_of(result), "log": done.stderr[-2000:]}

    def check(self, item: Item) -> dict[str, Any]:
        try:
            done = self._run_script([], item, self.folder / "copies" / item.key)
        except Failed as error:
            return {"agrees": False, "distance": str(error)[-500:]}
        return {"agrees": True, "distance": done.stdout.strip()}

    def profile(self, item: Item, diff: str) -> dict[str, Any]:
        """The package before and after a saved edit."""
        projects = [_with_package(item, self.folder / side / item.key) for side in ("before", "after")]
        subprocess.run(["git", "apply"], input=diff.encode(), cwd=projects[1], check=True)

        def time_ms(project: Path) -> float:
            words, paths = ["benchmarks.libraries.timing", *item.script], [project, self.folder]
            done = self.deadline.run_module(words, project, SCRIPT_LIMIT_S, paths, FLA_CACHE_RESULTS="0")
            return float(done.stdout.split()[-1])

        with ThreadPoolExecutor() as threads:
            return {"profiler_ms": list(threads.map(time_ms, projects))}

    def _run_script(self, before: list[str], item: Item, project: Path, **variables: str) -> CompletedProcess[str]:
        words = [*before, *(["benchmarks.libraries.trial", *item.script, "--small"] if self.trial else item.script)]
        variables |= {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""} if self.trial else {}
        return self.deadline.run_module(words, project, SCRIPT_LIMIT_S, [project, self.folder], **variables)

    def _recorded(self, item: Item) -> Path:
        return self.folder / "recorded" / item.library / item.layer


def _with_package(item: Item, project: Path) -> Path:
    package = importlib.util.find_spec(PACKAGES[item.library])
    if package is None or package.origin is None:
        raise Failed("it needs `pip install --no-deps liger-kernel==0.8.7 fla-core==0.6.2 einops`")
    shutil.copytree(Path(package.origin).parent, project / package.name, ignore=shutil.ignore_patterns("*.pyc"))
    (project / "pyproject.toml").touch()
    return project
