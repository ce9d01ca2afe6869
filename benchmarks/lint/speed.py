"""CPU time from a file's text to its findings, and the part of it that is Python's own parser."""

import gc
import itertools
import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.lint.findings import OPTIONS, texts
from kernelopt.lint.engine import check_text, parse

CASES = Path(__file__).parents[2] / "tests" / "cases" / "lint"
REPEATS = 15


def _milliseconds(work: Callable[[str], object], text: str) -> float:
    """The least of several runs, since other programs can only add to it."""
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        work(text)
        times.append(time.process_time() - started)
    return 1000 * min(times)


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
    rates = []
    for _, text in texts(folder):
        if "@triton.jit" in text and 700 <= (lines := text.count("\n")) <= 1400:
            rates.append((1000 * _milliseconds(lambda each: check_text(each, OPTIONS), text) / lines, text))
    rates.sort()
    median = statistics.median(rate for rate, _ in rates)
    print(f"{len(rates)} library files of 700 to 1,400 lines: {median:.1f} ms per 1,000 lines at the median", end="")
    print(f" ({rates[0][0]:.1f} to {rates[-1][0]:.1f})\n\n| Input | Lines | ms | Of that, parsing |\n|---|---|---|---|")
    for name, text in _inputs([rates[len(rates) // 2][1]]):
        whole, parsing = _milliseconds(lambda each: check_text(each, OPTIONS), text), _milliseconds(_parse, text)
        print(f"| {name} | {len(text.splitlines()):,} | {whole:.0f} | {parsing:.0f} |")
    return 0
