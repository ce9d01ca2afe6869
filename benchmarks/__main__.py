"""Runs `kernelopt optimize` on each item, times the result beside its rivals, and saves after every item."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.editor import optimize_in_editor
from benchmarks.items import ITEMS, ROOT, Item
from benchmarks.result_file import load, machine_of, save
from benchmarks.table import tables

LONGEST_ITEM_S = 75


def optimize_on_command_line(item: Item, output: Path) -> Any:
    command = [sys.executable, "-m", "kernelopt", "optimize", str(item.source), "--output", str(output)]
    command += ["--format", "json", *(["--workload", str(item.workload)] if item.workload else [])]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="items to run, such as 'examples/*' or liger/dyt")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks/results.json", help="the result file")
    parser.add_argument("--again", action="store_true", help="also run items that the result file already has")
    parser.add_argument("--minutes", type=float, default=9.5, help="start no item that might end later than this")
    parser.add_argument("--table", action="store_true", help="only print the result file as Markdown")
    args = parser.parse_args()
    results = load(args.results)
    chosen = [item for item in ITEMS if any(fnmatch.fnmatch(item.key, pattern) for pattern in args.patterns)]
    if not chosen:
        parser.error(f"no item matches; there are: {', '.join(item.key for item in ITEMS)}")
    todo = [] if args.table else [item for item in chosen if args.again or item.key not in results]
    deadline, failed = time.monotonic() + 60 * args.minutes - LONGEST_ITEM_S, []
    with tempfile.TemporaryDirectory() as scratch:
        while todo and time.monotonic() < deadline:
            item = todo.pop(0)
            print(f"== {item.key}", file=sys.stderr, flush=True)
            try:
                results[item.key] = _measure(item, Path(scratch))
            except (subprocess.CalledProcessError, RuntimeError) as error:
                failed.append(item.key)
                print(f"{item.key} failed: {error}", file=sys.stderr)
                continue
            save(args.results, results)
    print("\n".join(tables(results)))
    if todo or failed:
        print(
            f"Not done: {', '.join([*failed, *(item.key for item in todo)])}. Run it again to go on.", file=sys.stderr
        )
    return 1 if failed else 0


def _measure(item: Item, scratch: Path) -> dict[str, Any]:
    """With the default settings and an empty Triton cache, so that the run's time is a first run's."""
    output, began = scratch / f"{item.group}_{item.name}.py", time.monotonic()
    with mock.patch.dict(os.environ, TRITON_CACHE_DIR=str(scratch / f"{output.stem}-cache")):
        run = (optimize_in_editor if item.group == "editor" else optimize_on_command_line)(item, output)
    wall_s = round(time.monotonic() - began, 1)
    if run["machine"]["gpu"] is None:
        raise SystemExit("The benchmark needs a GPU.")
    from benchmarks.compare import compare  # imports torch, which --table does without

    kept = {name: run[name] for name in ("outcome", "reason", "changes", "timing", "candidates", "gates", "diff")}
    return {**compare(item, output), "wall_s": wall_s, "machine": machine_of(run), "run": kept}


raise SystemExit(main())
