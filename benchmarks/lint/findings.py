"""Every error and warning in two libraries, beside the label that it was given."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernelopt.lint.engine import check_text
from kernelopt.lint.installed import Triton
from kernelopt.lint.options import Options
from kernelopt.source.kernels import find_kernels
from kernelopt.source.module import Module

LIBRARIES = ("fla", "liger_kernel")
LABELS = Path(__file__).with_name("labels.toml")
OPTIONS = Options(triton=Triton("3.6", stated=True))
FALSE_PER_100 = 1


def texts(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(file for name in LIBRARIES for file in (folder / name).rglob("*.py")):
        yield path.relative_to(folder).as_posix(), path.read_text("utf-8")


def report(folder: Path) -> int:
    """Fails on a finding with no label, a label with no finding, or too many false alarms."""
    labels, counts = tomllib.loads(LABELS.read_text("utf-8")), Counter[str]()
    for name, text in texts(folder):
        counts.update(files=1, kernels=len(find_kernels(Module(text, name))))
        for finding in check_text(text, OPTIONS):
            place = f"{name}:{finding.span.line} {finding.code}"
            if finding.severity == "hint":
                counts["hints"] += 1
                continue
            label = labels.pop(place, {}).get("label", "unlabelled")
            counts[label] += 1
            print(f"{label:10} {place} {finding.message}")
    for place in labels:
        print(f"{'gone':10} {place}")
    rate = 100 * counts["false"] / counts["kernels"]
    print(f"{counts['files']} files, {counts['kernels']} kernels, {counts['hints']} hints")
    print(f"{counts['real']} real, {counts['false']} false ({rate:.2f} per 100), {counts['unlabelled']} unlabelled")
    return int(bool(counts["unlabelled"] or labels or rate > FALSE_PER_100))
