"""Records each script, optimizes each kernel in its own copy of the package, and runs the script on the result."""

import argparse
import fnmatch
import operator
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from benchmarks import deadline
from benchmarks.libraries.items import ITEMS, Item
from benchmarks.libraries.steps import Steps
from benchmarks.result_file import load, save

Entry = dict[str, Any]


def each_of(items: Sequence[Item], step: Callable[[Item], Entry | None], jobs: int) -> Iterator[tuple[Item, Entry]]:
    """As they end, but for those that ran out of time."""
    with ThreadPoolExecutor(max(jobs, 1)) as threads:
        running = {threads.submit(step, item): item for item in items}
        for future in as_completed(running):
            try:
                yield running[future], future.result() or {}
            except deadline.OutOfTime:
                continue
            except Exception as error:
                log = str(error)[-2000:]
                yield running[future], {"outcome": "error", "reason": log.rpartition("\n")[2], "log": log}


def run(items: Sequence[Item], steps: Steps, jobs: int) -> Iterator[tuple[Item, Entry]]:
    """A script does not wait its turn on the GPU, so none runs beside a search."""
    firsts = list({(item.library, item.layer): item for item in items}.values())
    faults = {(first.library, first.layer): fault for first, fault in each_of(firsts, steps.record, len(firsts))}
    yield from ((item, fault) for item in items if (fault := faults.get((item.library, item.layer))))
    edited: dict[Item, Entry] = {}
    for item, found in each_of([i for i in items if faults.get((i.library, i.layer)) == {}], steps.optimize, jobs):
        yield item, found
        edited |= {item: found} if found.get("diff") else {}
    for item, checked in each_of(list(edited), steps.check, len(edited)):
        yield item, edited[item] | checked


def is_done(entry: Entry | None) -> bool:
    return entry is not None and (not entry.get("diff") or "agrees" in entry)


def table(results: dict[str, Entry]) -> Iterator[str]:
    yield "| Kernel | Whole call, ms | Candidates | Outcome | Speed-up | By the profiler | Agrees with PyTorch |"
    yield "|---|---|---|---|---|---|---|"
    for key, each in ((item.key, results[item.key]) for item in ITEMS if item.key in results):
        time, gain = (f"{each[name]:.3f}" if each.get(name) else "" for name in ("baseline_ms", "speedup"))
        agrees = {True: "yes", False: "no", None: ""}[each.get("agrees")]
        again = f"{operator.truediv(*each['profiler_ms']):.3f}" if "profiler_ms" in each else ""
        tried = sum(each.get("candidates", {}).values())
        yield f"| {key} | {time} | {tried} | {each['outcome']} | {gain} | {again} | {agrees} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="kernels to run, as in 'fla/*'")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results.json")
    parser.add_argument("--again", action="store_true", help="also run kernels that the result file already has")
    parser.add_argument("--jobs", type=int, default=4, help="searches at a time; they take turns on the GPU")
    parser.add_argument("--budget", type=float, default=120.0, help="seconds for each")
    parser.add_argument("--trial", action="store_true", help="record at small sizes in Triton's interpreter")
    deadline.add_flag(parser)
    args = parser.parse_args()
    chosen = [item for item in ITEMS if any(fnmatch.fnmatch(item.key, pattern) for pattern in args.patterns)]
    if not chosen:
        parser.error(f"no kernel matches; there are: {', '.join(item.key for item in ITEMS)}")
    results = load(args.results)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        steps = Steps(Path(folder), args.deadline, args.budget, args.trial)
        wanted = [item for item in chosen if args.again or not is_done(results.get(item.key))]
        for item, entry in run(wanted, steps, args.jobs):
            results[item.key] = entry
            save(args.results, results)
            print(f"{item.key}: {entry['outcome']}: {entry.get('distance', entry['reason'])}", file=sys.stderr)
        edited = [item for item in chosen if results.get(item.key, {}).get("diff") and not args.trial]
        untimed = [item for item in edited if "profiler_ms" not in results[item.key]]
        for item, found in each_of(untimed, lambda item: steps.profile(item, results[item.key]["diff"]), len(untimed)):
            if "log" in found:
                print(f"{item.key} could not be profiled: {found['log']}", file=sys.stderr)
            else:
                results[item.key] |= found
                save(args.results, results)
    print("\n".join(table(results)))
    if left := [item.key for item in chosen if not is_done(results.get(item.key))]:
        print(f"left for the next call: {', '.join(left)}", file=sys.stderr)


if __name__ == "__main__":
    main()
