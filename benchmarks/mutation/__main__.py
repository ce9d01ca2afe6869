"""Takes each mutant of each example through the gates and two plainer checks, and saves after every example."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from benchmarks.items import ROOT
from benchmarks.mutation.mutants import Mutant, mutants
from benchmarks.mutation.table import disputed, table
from benchmarks.result_file import load, save
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target

EXAMPLES = {path.stem: path for path in sorted((ROOT / "examples").glob("*.py"))}


def _through_the_gates(path: Path, found: list[Mutant], seed: int) -> Iterator[dict[str, Any]]:
    target = load_target(Request(path), Settings(ROOT, seed=seed))
    with Worker.local(sys.executable, target.blobs, Control()) as worker:
        cascade = Cascade(target, worker.run(TakeProfile(target.subject)), worker, lambda _: None)
        if not (itself := cascade.judge(Edit(target.stitch(target.module.text)))).correct:
            raise SystemExit(f"{path.name} does not pass the gates against itself: {itself.obstacle}")
        for mutant in found:
            verdict = cascade.judge(Edit(target.stitch(mutant.text)))
            gate = verdict.gates[1] if verdict.correct else verdict.obstacle
            assert gate is not None
            word = "accept" if verdict.correct else "reject" if gate.status == "failed" else "no verdict"
            print(f"{path.stem}: {mutant.name}: {word}", file=sys.stderr)
            # A mutant that gate 1 turns away for its precision does compile.
            compiles = gate.name != "static" or "--allow-lower-precision" in gate.detail
            yield {"verdict": word, "compiles": compiles, "detail": gate.detail}


def _measure(name: str, seed: int) -> dict[str, Any]:
    text = EXAMPLES[name].read_text("utf-8")
    found = list(mutants(text))
    plain = subprocess.run(
        [sys.executable, "-m", "benchmarks.mutation.rivals"],
        input=json.dumps([name, text, [mutant.text for mutant in found]]).encode(),
        env=os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        check=True,
    )
    rows = zip(found, json.loads(plain.stdout), _through_the_gates(EXAMPLES[name], found, seed), strict=True)
    return {"seed": seed, "mutants": [{"name": m.name, "kind": m.kind, "passes": p, **gates} for m, p, gates in rows]}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EXAMPLES), help="the examples to break (default: all)")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.json"))
    parser.add_argument("--again", action="store_true", help="also run examples that the result file already has")
    parser.add_argument("--seed", type=int, default=1, help="of the gates' inputs (default: 1)")
    parser.add_argument("--jobs", type=int, default=2, help="examples at once (default: 2)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXAMPLES):
        parser.error(f"there is no example {min(unknown)}; there are: {', '.join(EXAMPLES)}")
    results = load(args.results)
    with ThreadPoolExecutor(args.jobs) as threads:
        todo = [name for name in args.names if args.again or name not in results]
        running = {threads.submit(_measure, name, args.seed): name for name in todo}
        for done in as_completed(running):
            results[running[done]] = done.result()
            save(args.results, results)
    open_questions = list(disputed(results))
    print("\n".join([*table(results), *open_questions]))
    return 1 if open_questions else 0


raise SystemExit(main())
