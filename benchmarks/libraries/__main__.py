"""Records each script once, optimizes each kernel in its own copy of the package, and runs the script on the result."""

import argparse
import fnmatch
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.items import ROOT
from benchmarks.result_file import load, machine_of, save

PACKAGES = {"liger": "liger_kernel", "fla": "fla"}
KERNELOPT = [sys.executable, "-m", "kernelopt"]
FIELDS = ("outcome", "speedup", "baseline_ms", "reason", "changes", "diff", "seconds")


@dataclass(frozen=True)
class Item:
    library: str
    layer: str  # of its script
    file: str
    kernel: str

    @property
    def key(self) -> str:
        return f"{self.library}/{self.kernel.strip('_')}"


ITEMS = (
    Item("liger", "rms_norm", "ops/rms_norm.py", "_rms_norm_forward_kernel"),
    Item("liger", "rms_norm", "ops/rms_norm.py", "_rms_norm_backward_kernel"),
    Item("liger", "layer_norm", "ops/layer_norm.py", "_layer_norm_backward_kernel"),
    Item("liger", "group_norm", "ops/group_norm.py", "_group_norm_forward_kernel"),
    Item("liger", "group_norm", "ops/group_norm.py", "_group_norm_backward_kernel"),
    Item("liger", "cross_entropy", "ops/cross_entropy.py", "liger_cross_entropy_kernel"),
    Item("liger", "swiglu", "ops/swiglu.py", "_swiglu_backward_kernel"),
    Item("fla", "rms_norm", "modules/norm/layernorm.py", "layer_norm_bwd_kernel"),
    Item("fla", "cross_entropy", "modules/fused_cross_entropy/ops.py", "cross_entropy_fwd_kernel"),
    Item("fla", "cross_entropy", "modules/fused_cross_entropy/ops.py", "cross_entropy_bwd_kernel"),
    Item("fla", "swiglu", "modules/activations/ops.py", "swiglu_fwdbwd_kernel"),
    Item("fla", "hgrn", "ops/hgrn/chunk.py", "chunk_hgrn_fwd_kernel_o"),
    Item("fla", "hgrn", "ops/hgrn/chunk.py", "chunk_hgrn_bwd_kernel_h"),
    Item("fla", "gla", "ops/gla/chunk.py", "chunk_gla_fwd_kernel_o"),
)


def _run(project: Path, *words: str) -> subprocess.CompletedProcess[str]:
    path = os.pathsep.join(filter(None, [str(project), str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(words, cwd=project, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)


def _script(library: str, layers: list[str]) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.libraries.use_{library}", *dict.fromkeys(layers)]


def record(library: str, layers: list[str], project: Path) -> None:
    package = importlib.util.find_spec(PACKAGES[library])
    if package is None or package.origin is None:
        raise SystemExit("it needs `pip install --no-deps liger-kernel==0.8.7 fla-core==0.6.2 einops`")
    shutil.copytree(Path(package.origin).parent, project / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    (project / ".kernelopt").mkdir()
    done = _run(project, *KERNELOPT, "record", "--", *_script(library, layers))
    print(done.stdout + done.stderr, flush=True)


def optimize(item: Item, project: Path, budget: str) -> dict[str, Any]:
    target = f"{PACKAGES[item.library]}/{item.file}::{item.kernel}"
    done = _run(project, *KERNELOPT, "optimize", target, "--apply", "--budget", budget, "--format", "json")
    if done.returncode:
        return {"outcome": "error", "reason": done.stderr.rpartition("kernelopt: ")[2].strip()}
    result = json.loads(done.stdout)
    return {name: result[name] for name in FIELDS} | {"machine": machine_of(result)}


def table(results: dict[str, Any]) -> Iterator[str]:
    yield "| Kernel | Forward and backward, ms | Outcome | Speed-up | Agrees with PyTorch |\n|---|---|---|---|---|"
    for key, each in ((item.key, results[item.key]) for item in ITEMS if item.key in results):
        time, gain = (f"{each[name]:.3f}" if each.get(name) else "" for name in ("baseline_ms", "speedup"))
        agrees = {True: "yes", False: "no", None: ""}[each.get("agrees")]
        yield f"| {key} | {time} | {each['outcome']} | {gain} | {agrees} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="kernels to run, as in 'fla/*'")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results.json")
    parser.add_argument("--again", action="store_true", help="also run kernels that the result file already has")
    parser.add_argument("--jobs", type=int, default=1, help="searches at a time; they take turns on the GPU")
    parser.add_argument("--budget", default="60", help="seconds for each")
    args = parser.parse_args()
    results = load(args.results)
    chosen = [item for item in ITEMS if any(fnmatch.fnmatch(item.key, pattern) for pattern in args.patterns)]
    items = [item for item in chosen if args.again or item.key not in results]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.jobs) as threads:
        libraries = {item.library: [each.layer for each in items if each.library == item.library] for item in items}
        list(threads.map(lambda name: record(name, libraries[name], Path(folder, name)), libraries))
        copies = {item: shutil.copytree(Path(folder, item.library), Path(folder, "copies", item.key)) for item in items}
        for item, found in zip(
            items, threads.map(lambda each: optimize(each, copies[each], args.budget), items), strict=True
        ):
            results[item.key] = found
            save(args.results, results)
            print(f"{item.key}: {found['outcome']}: {found['reason']}", flush=True)
        # Only now, since a script does not wait its turn on the GPU.
        edited = [item for item in items if results[item.key]["outcome"] == "optimized"]
        checks = threads.map(lambda each: _run(copies[each], *_script(each.library, [each.layer])), edited)
        for item, done in zip(edited, checks, strict=True):
            results[item.key] |= {
                "agrees": done.returncode == 0,
                "distance": (done.stdout or done.stderr[-300:]).strip(),
            }
            save(args.results, results)
    print("\n".join(table(results)))


main()
