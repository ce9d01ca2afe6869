"""python -m benchmarks.lint findings|speed FOLDER. docs/check.md has the method."""

import argparse
import sys
from pathlib import Path

from benchmarks.lint import findings, speed

parser = argparse.ArgumentParser(prog="python -m benchmarks.lint")
parser.add_argument("what", choices=("findings", "speed"))
parser.add_argument("folder", type=Path, help="where `pip install --no-deps --target` put the libraries")
args = parser.parse_args()
if missing := [name for name in findings.LIBRARIES if not (args.folder / name).is_dir()]:
    parser.error(f"{args.folder} has no {missing[0]}")
sys.exit((findings if args.what == "findings" else speed).report(args.folder))
