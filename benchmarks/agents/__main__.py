"""Takes every kernel's run as far as this machine can. Call it again whenever there are replies, or a GPU."""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.agents.table import table
from benchmarks.items import Item
from benchmarks.result_file import load, machine_of, save

ITEMS = (
    Item("attention", "examples", "attention_kernel", {}),
    Item("column_sum", "examples", "column_sum_kernel", {}),
    Item("decode_attention", "kernels", "decode_attention_kernel", {}),
    Item("batch_norm", "kernels", "batch_norm_kernel", {}),
    Item("group_norm", "liger", "_group_norm_forward_kernel", {}),
    Item("layer_norm_backward", "liger", "_layer_norm_backward_kernel", {}, file="layer_norm"),
)


def run_of(project: Path) -> Path | None:
    return next(project.glob(".kernelopt/runs/*"), None)


def advance(item: Item, args: argparse.Namespace) -> dict[str, Any]:
    """Each kernel has a project of its own, so none gets lessons from another."""
    project, replies = args.folder / item.name, args.folder / "replies.jsonl"
    (project / ".kernelopt").mkdir(parents=True, exist_ok=True)
    if run := run_of(project):
        words = ["resume", run.name, *(["--replies", str(replies)] if replies.exists() else [])]
    else:
        words = ["optimize", str(item.source), *(["--workload", str(item.workload)] if item.workload else [])]
        words += ["--llm", args.llm, "--llm-batch", "--iterations", str(args.iterations)]
    command = [sys.executable, "-m", "kernelopt", *words, "--format", "json"]
    with (project / "log.txt").open("a") as log:
        done = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, stderr=log, text=True)
    result: dict[str, Any] = json.loads(done.stdout or "{}")
    print(f"{item.name}: {result.get('outcome')}: {result.get('reason', f'see {log.name}')}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="holds the runs, requests.jsonl and replies.jsonl")
    parser.add_argument("--llm", default="MODEL", help="the model that the requests name")
    parser.add_argument("--iterations", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="kernels at a time")
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=[item.name for item in ITEMS])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results.json")
    args = parser.parse_args()
    results = load(args.results)
    if args.folder:
        args.folder = args.folder.resolve()
        items = [item for item in ITEMS if item.name in (args.only or [item.name])]
        with ThreadPoolExecutor(args.jobs) as threads:
            found = list(threads.map(lambda item: advance(item, args), items))
        open_requests = sorted(args.folder.glob("*/.kernelopt/runs/*/requests.jsonl"))
        (args.folder / "requests.jsonl").write_bytes(b"".join(path.read_bytes() for path in open_requests))
        from benchmarks.agents.final import can_time, measure  # imports torch

        for item, result in zip(items, found, strict=True):
            run, over = run_of(args.folder / item.name), result.get("outcome") in ("optimized", "kept")
            if run and over and can_time() and results.get(item.name, {}).get("run") != result["run"]:
                results[item.name] = measure(item, run, result) | {"machine": machine_of(result)}
                save(args.results, results)
    print("\n".join(table({item.name: results[item.name] for item in ITEMS if item.name in results})))


main()
