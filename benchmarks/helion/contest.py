"""One kernel through `kernelopt optimize`, then through Helion's autotuner for as long. Each starts with no cache."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.result_file import load, machine_of

ROOT = Path(__file__).resolve().parents[2]
KERNELS = {path.stem: path for path in sorted((ROOT / "examples/helion").glob("*.py"))}


def contest(source: Path, budget: float, with_gates: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pyproject.toml").touch()
        shutil.copy(source, folder)
        words = [source.name, "--budget", str(budget), "--output", "ours.py", "--format", "json"]
        done = _run(folder, "kernelopt", "optimize", *words)
        result = json.loads(done.stdout)
        seconds = result["seconds"] if with_gates else until_the_gates(done.stderr) or result["seconds"]
        _run(folder, "benchmarks.helion.rival", source.name, "ours.py", str(seconds), "rival.json")
        rival = load(folder / "rival.json")
    ours = {name: result[name] for name in ("outcome", "speedup", "changes", "reason", "candidates", "seconds")}
    return rival | {"kernelopt": ours, "given_s": seconds, "with_gates": with_gates, "machine": machine_of(result)}


def until_the_gates(progress: str) -> float | None:
    """Our start and our profile count as search, although Helion's own start is not held against it."""
    first = re.search(r"^\[\s*([\d.]+)s\] verifying:", progress, re.MULTILINE)
    return float(first[1]) if first else None


def _run(folder: Path, module: str, *words: str) -> subprocess.CompletedProcess[str]:
    caches = {f"{name}_CACHE_DIR": str(folder / ".caches" / module / name) for name in ("TRITON", "HELION")}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | caches | {"PYTHONPATH": path}
    done = subprocess.run(
        [sys.executable, "-m", module, *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    print(done.stderr, file=sys.stderr, flush=True)
    if done.returncode:
        raise RuntimeError(f"{module} ended with status {done.returncode}")
    return done
