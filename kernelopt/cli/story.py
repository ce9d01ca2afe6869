"""A run's story as text for people."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from kernelopt.cli import report
from kernelopt.cli.evidence import WIDTH, Row
from kernelopt.gates.verdict import Gate
from kernelopt.search.result import Result
from kernelopt.story import wording
from kernelopt.story.records import Finalist, Plan, Story, Try, Tuning
from kernelopt.story.visible import visible

# Before each line of a model's words and code, so that none passes for ours, nor for a patch when the text is piped.
QUOTE = "│ "


def told(story: Story, result: Result | None) -> Iterator[str]:
    yield _line(f"run {story.run} of {story.target}, started {story.started}")
    yield from [_line(f"warning: {story.damage}")] * bool(story.damage)
    yield from [wording.RANKING] * any(point.search_ms for point in story.candidates)
    yield from _search(story)
    yield ""
    if result and story.state == "unfinished":
        yield "The run has gone on since this result:"
    yield from report.result(result) if result else ()
    if story.state == "unfinished":
        yield _line(f"{story.target}: {wording.unfinished(story)}")
        yield _line("It is still going, or it was stopped and `kernelopt resume`, with its name or folder, goes on.")


def _search(story: Story) -> Iterator[str]:
    if profile := story.baseline:
        rows = [*wording.baseline(profile), *wording.counters(profile)]
        yield from _section(f"baseline ({wording.machine(profile.machine)})", _rows(rows))
    if story.tuner:
        yield from _section("tuner", _tuner(story.tuner))
    for iteration in story.iterations:
        for number, plan in enumerate(iteration.plans, 1):
            yield from _section(f"iteration {iteration.number}, plan {number}: {plan.title}", _plan(plan))
    flawed = [(each.flaw, each.topic + f": {each.detail}" * bool(each.detail)) for each in story.flawed_replies]
    yield from _section("replies with a flaw", _rows(flawed))
    if story.iterations or story.state != "finished":  # else the tuner's lines and the result have them all
        yield from _section("finalists", (line for each in story.finalists for line in _finalist(each)))
    if story.usage:
        rows = [("used", wording.tokens(story.usage)), *(("unanswered", topic) for topic in story.unanswered)]
        yield from _section(f"model {story.model}", _rows(rows))


def _tuner(tuning: Tuning) -> Iterator[str]:
    rows = list(wording.tuner(tuning))
    if tuning.gates:
        last = next((gate for gate in tuning.gates if gate.status != "passed"), tuning.gates[-1])
        rows += [("gates", ", ".join(f"{gate.name} {gate.status}" for gate in tuning.gates))]
        rows += [(f"gate {tuning.gates.index(last) + 1}", last.detail)]
    return _rows(rows)


def _plan(plan: Plan) -> Iterator[str]:
    yield from _quoted(line for each in _lines(plan.reasoning) for line in _wrapped(each))
    yield _line(f"starts from {wording.parent(plan)}")
    for number, attempt in enumerate(plan.attempts, 1):
        yield f"attempt {number} (candidate {attempt.candidate}): {wording.fate(attempt)}"
        yield from _indented(_attempt(attempt))
    yield from _rows(wording.outcome(plan))


def _attempt(attempt: Try) -> Iterator[str]:
    yield from [wording.MISSING] if attempt.diff is None else _quoted(_lines(attempt.diff))
    yield from _gates(attempt.gates)
    yield from _quoted(_lines(attempt.error or ""))


def _finalist(finalist: Finalist) -> Iterator[str]:
    origin = wording.ORIGINS[finalist.origin]
    yield f"candidate {finalist.candidate} ({origin}): {wording.verdict(finalist)}" + "; chosen" * finalist.chosen
    obstacles = [(f"{gate.name} gate", gate.detail) for gate in finalist.gates if gate.status != "passed"]
    yield from _indented(_rows([("edit", ", ".join(finalist.changes)), *obstacles[:1]]))


def _gates(gates: Sequence[Gate]) -> Iterator[str]:
    """A compiler's error has several lines, whose columns matter."""
    details = [_lines(gate.detail) or [""] for gate in gates]
    cells = ["\n".join([first, *_quoted(rest)]) for first, *rest in details]
    pairs = enumerate(zip(gates, cells, strict=True), 1)
    return report.table([(f"{number} {gate.name}", gate.status, cell) for number, (gate, cell) in pairs])


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    if body := list(_indented(lines)):
        yield from ("", _line(title), *body)


def _rows(rows: Iterable[Row]) -> Iterator[str]:
    return report.table([(label, "\n".join(_wrapped(_line(text)))) for label, text in rows])


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _quoted(lines: Iterable[str]) -> Iterator[str]:
    return (f"{QUOTE}{line}".rstrip(" ") for line in lines)


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, WIDTH, break_long_words=False, break_on_hyphens=False) or [""]


def _lines(text: str) -> list[str]:
    return re.split(r"\r?\n", visible(text).rstrip("\r\n")) if text else []


def _line(text: str) -> str:
    return " ".join(_lines(text))
