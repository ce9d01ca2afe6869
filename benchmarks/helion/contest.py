"""One kernel through `kernelopt optimize`, then through Helion's autotuner for as long. Each starts with no cache."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.deadline import Deadline
from benchmarks.items import ROOT
from benchmarks.result_file import load, machine_of

OVERHEAD_S = 45.0  # at the least: two starts, our gates, and the timing
KERNELS = {path.stem: path for path in sorted((ROOT / "examples/helion").glob("*.py"))}


def contest(source: Path, budget: float, with_gates: bool, quick: bool, deadline: Deadline) -> dict[str, Any]:
    def run(module: str, *words: str) -> subprocess.CompletedProcess[str]:
        caches = {f"{name}_CACHE_DIR": str(folder / ".caches" / module / name) for name in ("TRITON", "HELION")}
        done = deadline.run_module([module, *words], folder, 2 * budget + 3 * OVERHEAD_S, (), **caches)
        print(done.stderr[-1500:], file=sys.stderr, flush=True)
        return done

    deadline.require(budget + OVERHEAD_S)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "pyproject.toml").touch()
        shutil.copy(source, folder)
        words = [source.name, "--budget", str(budget), "--output", "ours.py", "--format", "json"]
        done = run("kernelopt", "optimize", *words)
        result = json.loads(done.stdout)
        seconds = result["seconds"] if with_gates else until_the_gates(done.stderr) or result["seconds"]
        effort = "quick" if quick else "full"
        run("benchmarks.helion.rival", source.name, "ours.py", str(seconds), effort, "rival.json")
        rival = load(folder / "rival.json")
    ours = {name: result[name] for name in ("outcome", "speedup", "changes", "reason", "candidates", "seconds")}
    return rival | {"kernelopt": ours, "given_s": seconds, "with_gates": with_gates, "machine": machine_of(result)}


def until_the_gates(progress: str) -> float | None:
    """Our start and our profile count as search, although Helion's own start is not held against it."""
    first = re.search(r"^\[\s*([\d.]+)s\] verifying:", progress, re.MULTILINE)
    return float(first[1]) if first else None
