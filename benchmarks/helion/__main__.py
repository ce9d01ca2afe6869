"""Runs each kernel that the result file lacks, saves after each, and prints the table. Needs a GPU."""

import argparse
import sys
from pathlib import Path

import torch

from benchmarks import deadline
from benchmarks.helion.contest import KERNELS, contest
from benchmarks.helion.table import table
from benchmarks.result_file import load, save


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.helion", description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=list(KERNELS), default=list(KERNELS))
    parser.add_argument("--budget", type=float, default=45.0, help="of kernelopt optimize, in seconds")
    parser.add_argument("--with-gates", action="store_true", help="give Helion the time of our gates as well")
    parser.add_argument("--quick", action="store_true", help="have Helion search with its quick effort")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results.json", help="the result file")
    parser.add_argument("--again", action="store_true", help="also run kernels that the result file already has")
    deadline.add_flag(parser)
    args = parser.parse_args()
    results = load(args.results)
    wanted = [name for name in args.only if args.again or name not in results]
    if wanted and not torch.cuda.is_available():
        print(f"{', '.join(wanted)}: needs a GPU", file=sys.stderr)
        wanted = []
    for name in wanted:
        try:
            results[name] = contest(KERNELS[name], args.budget, args.with_gates, args.quick, args.deadline)
        except deadline.OutOfTime:
            print(f"{name}: left for the next call", file=sys.stderr)
            continue
        except Exception as error:
            results[name] = {"error": str(error)[-2000:]}
            print(f"{name}: {results[name]['error']}", file=sys.stderr)
        save(args.results, results)
    print("\n".join(table(results)))
    sys.exit(any("error" in results.get(name, {}) for name in args.only))


main()
