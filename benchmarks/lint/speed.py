"""CPU time from a file's text to its findings, and the part of it that is Python's own parser."""

import gc
import itertools
import math
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.lint.findings import OPTIONS, texts
from kernelopt.lint.engine import check_text, parse

CASES = Path(__file__).parents[2] / "tests" / "cases" / "lint"
ROUNDS = 20
TARGET_MS = 30


def _milliseconds(works: Sequence[tuple[Callable[[str], object], str]]) -> list[float]:
    """The least of several rounds, since other programs can only add to it. A busy spell then slows all alike."""
    least = [math.inf] * len(works)
    for _ in range(ROUNDS):
        for position, (work, text) in enumerate(works):
            started = time.process_time()
            work(text)
            least[position] = min(least[position], 1000 * (time.process_time() - started))
    return least


def _check(text: str) -> None:
    check_text(text, OPTIONS)


def _parse(text: str) -> None:
    gc.disable()  # as the check does
    parse(text)
    gc.enable()


def _joined(parts: list[str], lines: int) -> str:
    """Whole files end to end. Each copy's functions get names of their own."""
    found: list[str] = []
    for number, part in enumerate(itertools.cycle(parts)):
        if sum(each.count("\n") for each in found) >= lines:
            break
        names = "|".join(re.findall(r"^def (\w+)", part, re.MULTILINE))
        found.append(re.sub(rf"(?<![.\w])({names})\b", rf"\1_{number}", part))
    return "".join(found)


def _one_kernel(lines: int) -> str:
    head = "import triton\nimport triton.language as tl\n@triton.jit\ndef k(x, n, BLOCK: tl.constexpr):\n"
    step = "    o{0} = {0} * BLOCK + tl.arange(0, BLOCK)\n    if n > {0}:\n"
    step += "        v = tl.load(x + o{0}, mask=o{0} < n)\n        acc += v\n"
    return f"{head}    acc = tl.zeros([BLOCK], tl.float32)\n{''.join(map(step.format, range(lines // 4)))}"


def _inputs(typical: list[str]) -> Iterator[tuple[str, str]]:
    cases = [path.read_text("utf-8") for path in sorted(CASES.glob("*.py"))]
    for lines in (1000, 10_000):
        yield "the test cases, joined", _joined(cases, lines)
    for lines in (1000, 10_000):
        yield "one kernel", _one_kernel(lines)
    for copies in (1, 10):
        yield "the median library file", _joined(typical, copies * typical[0].count("\n"))


def report(folder: Path) -> int:
    files = [text for _, text in texts(folder) if "@triton.jit" in text and 700 <= text.count("\n") <= 1400]
    times = _milliseconds([(_check, text) for text in files])
    rates = sorted((1000 * each / text.count("\n"), text) for each, text in zip(times, files, strict=True))
    median, within = statistics.median(rate for rate, _ in rates), sum(rate <= TARGET_MS for rate, _ in rates)
    print(f"{len(rates)} library files of 700 to 1,400 lines: {median:.1f} ms per 1,000 lines at the median", end="")
    print(f" ({rates[0][0]:.1f} to {rates[-1][0]:.1f}); {within} are within {TARGET_MS}")
    inputs = list(_inputs([rates[len(rates) // 2][1]]))
    times = _milliseconds([(work, text) for _, text in inputs for work in (_check, _parse)])
    print("\n| Input | Lines | ms | Of that, parsing |\n|---|---|---|---|")
    for (name, text), whole, parsing in zip(inputs, times[::2], times[1::2], strict=True):
        print(f"| {name} | {len(text.splitlines()):,} | {whole:.0f} | {parsing:.0f} |")
    return 0
