"""Takes KernelBench problems through `kernelopt optimize` and Inductor's own settings, and saves after each step."""

import argparse
import contextlib
import fnmatch
import functools
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import deadline
from benchmarks.kernelbench.problems import SAMPLE, problems_in
from benchmarks.kernelbench.steps import Steps
from benchmarks.kernelbench.table import table
from benchmarks.result_file import load, save
from kernelopt.exports.reading import CUDA_GRAPHS, LAYOUTS

STEPS = ("ours", "kernels", "comparators")
LONGEST_S = 1200.0
LONGEST_SHARE = 0.8  # of a call. A step that needs more has failed, or it would hold up every later call


def this_machine() -> str | None:
    """Results are kept by card and version, so comparators need not be run again when KernelOPT changes."""
    found = json.loads(subprocess.check_output([sys.executable, "-m", "kernelopt", "doctor", "--format", "json"]))[
        "machine"
    ]
    return f"{found['gpu']}, torch {found['torch']}, Triton {found['triton']}" if found["gpu"] else None


def run(
    args: argparse.Namespace, problems: dict[str, Path], results: dict[str, Any], saved: Callable[[], None]
) -> None:
    steps, lock = Steps(args.deadline, min(LONGEST_S, LONGEST_SHARE * args.deadline.left_s)), threading.Lock()

    def kernels_alone(key: str) -> dict[str, Any]:
        """It needs a search of its own only where the plan had a part in the result."""
        ours = results.get(key, {}).get("ours", {})
        if "changes" in ours and not {*LAYOUTS, CUDA_GRAPHS} & set(ours["changes"]):
            return dict(ours)
        return steps.optimize(problems[key], "--kernels-only")

    actions: dict[str, Callable[[str], dict[str, Any] | None]] = {
        "ours": lambda key: steps.optimize(problems[key]),
        "kernels": kernels_alone,
        "comparators": lambda key: steps.comparators(problems[key]),
        "agents": lambda key: steps.agents(problems[key], args.agents.resolve() / key),
    }

    def take(step: str, key: str) -> None:
        if args.again or step not in results.get(key, {}):
            with contextlib.suppress(deadline.OutOfTime):
                try:
                    found = actions[step](key)
                except deadline.Failed as error:
                    found = {"error": str(error)[-1500:]}
                if found is None:
                    print(f"{key} {step}: waits for replies", file=sys.stderr, flush=True)
                    return
                with lock:
                    results.setdefault(key, {})[step] = found
                    if step == "ours":
                        results[key].pop("kernels", None)  # it may be a copy of the last one
                    saved()
                print(f"{key} {step}: {found}", file=sys.stderr, flush=True)

    for step in ["agents"] if args.agents else args.steps:
        with ThreadPoolExecutor(args.jobs if step == "comparators" else 1) as threads:
            list(threads.map(functools.partial(take, step), problems))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernelbench", description=__doc__)
    parser.add_argument("checkout", type=Path, nargs="?", help="of KernelBench; without it, the table is printed")
    parser.add_argument("patterns", nargs="*", default=SAMPLE, help="as in 2-12, '3-*' or '*' (default: the sample)")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument(
        "--agents", type=Path, metavar="FOLDER", help="in their place, go on with the agents' runs there"
    )
    parser.add_argument("--again", action="store_true", help="also take steps that the result file already has")
    parser.add_argument("--jobs", type=int, default=1, help="problems whose comparators compile at once; adds noise")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results.json")
    deadline.add_flag(parser)
    args = parser.parse_args()
    everything = load(args.results)
    if args.checkout:
        found = problems_in(args.checkout)
        problems = {key: found[key] for pattern in args.patterns for key in fnmatch.filter(found, pattern)}
        if not problems:
            parser.error(f"{args.checkout} has no such problem")
        if (machine := this_machine()) is None:
            parser.error("it needs a GPU")
        run(args, problems, everything.setdefault(machine, {}), lambda: save(args.results, everything))
    for machine, results in everything.items():
        print(machine, "", *table({key: each for key, each in results.items() if key in SAMPLE}), sep="\n")
        if others := {key: each for key, each in results.items() if key not in SAMPLE}:
            print("\nOutside the sample:", "", *table(others), sep="\n")


if __name__ == "__main__":
    main()
