"""Measures the gates on whatever this machine has, and saves after every item."""

import argparse
import fnmatch
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.gates.races import races
from benchmarks.gates.verifying import RIGHT, WRONG, cases, softmax
from benchmarks.result_file import load, save

ITEMS: dict[str, Callable[[], dict[str, Any]]] = {
    "cpu/cases": lambda: cases(gpu=False, at_once=1),
    "gpu/1GB": lambda: softmax(1, RIGHT),
    "gpu/6GB": lambda: softmax(6, RIGHT),
    "gpu/6GB-wrong": lambda: softmax(6, WRONG),
    "gpu/cases": lambda: cases(gpu=True, at_once=3),
    "gpu/itself": lambda: races(100, (12, 20, 23, 26)),
    "gpu/gain": lambda: races(110, (25, 25, 26, 27)),
}


def _machine() -> dict[str, Any]:
    doctor = subprocess.check_output([sys.executable, "-m", "kernelopt", "doctor", "--format", "json"])
    return {name: json.loads(doctor)["machine"][name] for name in ("gpu", "torch", "triton", "cpus")}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gates", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"items to run, of {', '.join(ITEMS)}")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.json"))
    parser.add_argument("--again", action="store_true", help="also run items that the result file already has")
    args = parser.parse_args()
    chosen = [key for pattern in args.patterns for key in fnmatch.filter(ITEMS, pattern)]
    if not chosen:
        parser.error(f"no item matches; there are: {', '.join(ITEMS)}")
    results, machine = load(args.results), _machine()
    for key in chosen:
        if (args.again or key not in results) and (machine["gpu"] or key.startswith("cpu/")):
            results[key] = ITEMS[key]() | {"machine": machine}
            save(args.results, results)
        brief = {name: value for name, value in results.get(key, {}).items() if not isinstance(value, list | dict)}
        print(f"{key}: {brief or 'needs a GPU'}", flush=True)
    return 0


raise SystemExit(main())
