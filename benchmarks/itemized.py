"""Runs a benchmark's items on whatever this machine has, and saves after each."""

import argparse
import fnmatch
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.result_file import load, machine_of, save


def _machine() -> dict[str, Any]:
    doctor = subprocess.check_output([sys.executable, "-m", "kernelopt", "doctor", "--format", "json"])
    return machine_of(json.loads(doctor))


def run_items(folder: Path, items: Mapping[str, Callable[[], dict[str, Any]]]) -> None:
    """An item whose name starts with "gpu/" needs one."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{folder.name}")
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"items to run, of {', '.join(items)}")
    parser.add_argument("--results", type=Path, default=folder / "results.json", help="the result file")
    parser.add_argument("--again", action="store_true", help="also run items that the result file already has")
    args = parser.parse_args()
    chosen = [key for pattern in args.patterns for key in fnmatch.filter(items, pattern)]
    if not chosen:
        parser.error(f"no item matches; there are: {', '.join(items)}")
    results, machine = load(args.results), _machine()
    for key in chosen:
        if (args.again or key not in results) and (machine["gpu"] or not key.startswith("gpu/")):
            results[key] = items[key]() | {"machine": machine}
            save(args.results, results)
        brief = {name: value for name, value in results.get(key, {}).items() if not isinstance(value, list | dict)}
        print(f"{key}: {brief or 'needs a GPU'}", flush=True)
