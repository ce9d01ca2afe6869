"""`kernelopt verify` as a user runs it, with an empty Triton cache."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.items import ROOT

CASES = ROOT / "tests/cases/verify"
WIDTH = 32000
RIGHT, WRONG = "numerator * (1.0 / denominator)", "numerator * (1.001 / denominator)"


def verify(baseline: Path, candidate: Path, gpu: bool) -> dict[str, Any]:
    command = [sys.executable, "-m", "kernelopt", "verify", str(baseline), str(candidate), "--format", "json"]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TRITON_CACHE_DIR": cache} | ({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
        began = time.monotonic()
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        seconds = round(time.monotonic() - began, 1)
    if not done.stdout:
        return {"verdict": None, "seconds": seconds, "detail": done.stderr.splitlines()[-1]}
    found = json.loads(done.stdout)
    gate = next((gate for gate in found["gates"][:3] if gate["status"] != "passed"), found["gates"][1])
    return {"verdict": found["verdict"], "seconds": seconds, "detail": gate["detail"]}


def cases(gpu: bool, at_once: int) -> dict[str, Any]:
    def one(folder: Path) -> dict[str, Any]:
        expected = json.loads((folder / "expect.json").read_text("utf-8"))["verdict"]
        return {"name": folder.name, "expected": expected} | verify(
            folder / "baseline.py", folder / "candidate.py", gpu
        )

    with ThreadPoolExecutor(at_once) as threads:
        found = list(threads.map(one, sorted(CASES.iterdir())))
    return {"right": sum(each["verdict"] == each["expected"] for each in found), "at_once": at_once, "cases": found}


def softmax(gigabytes: int, edit: str) -> dict[str, Any]:
    """The softmax example in float32, on an input of that size."""
    rows = -(-gigabytes * 2**30 // (4 * WIDTH))
    text = (ROOT / "examples/softmax.py").read_text("utf-8")
    text = text.replace(f"8192, {WIDTH}, dtype=torch.bfloat16", f"{rows}, {WIDTH}")
    with tempfile.TemporaryDirectory() as folder, _watching_memory() as used_mb:
        baseline, candidate = Path(folder, "baseline.py"), Path(folder, "candidate.py")
        baseline.write_text(text, "utf-8")
        candidate.write_text(text.replace("numerator / denominator", edit), "utf-8")
        found = verify(baseline, candidate, gpu=True)
    return found | {"peak_gb": round(max(used_mb) / 1024, 1)}


@contextlib.contextmanager
def _watching_memory() -> Iterator[list[int]]:
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=50"]
    used: list[int] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield used
        finally:
            watcher.terminate()
            used += map(int, watcher.communicate()[0].split())
