"""What the gates found, as labelled rows of text."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from kernelopt.gates.evidence import concessions, hint, unverified_lines
from kernelopt.gates.verdict import Gate
from kernelopt.jobs.records import Terms

Row = tuple[str, str]
WIDTH = 100
MOST_ENTRIES = 20


def listed(label: str, entries: Iterable[str]) -> Iterator[Row]:
    """One entry a line, under one label."""
    distinct = list(dict.fromkeys(entries))
    if len(distinct) > MOST_ENTRIES:
        distinct[MOST_ENTRIES:] = [f"and {len(distinct) - MOST_ENTRIES} more, which --format json lists"]
    return ((label if number == 0 else "", entry) for number, entry in enumerate(distinct))


def rejection(gate: Gate, repeat: str | None) -> Iterator[Row]:
    if example := gate.counterexample:
        place = example.path and f"{example.path}:{example.line}" if example.line else example.path
        facts = {
            "inputs": example.inputs,
            "variation": example.variation,
            "element": example.element,
            "expected": example.expected,
            "actual": example.actual,
            "exact": example.exact,
            "at": place,
            "hint": hint(gate),
        }
        yield from ((label, fact) for label, fact in facts.items() if fact)
    if repeat:
        yield "repeat", repeat


def coverage(gates: Sequence[Gate], terms: Terms) -> Iterator[Row]:
    found = [gate.coverage for gate in gates if gate.coverage]
    if covered := list(dict.fromkeys(entry for each in found for entry in each.covered)):
        yield "covered", textwrap.fill("; ".join(covered), WIDTH, break_long_words=False, break_on_hyphens=False)
    yield from listed("not covered", (entry for each in found for entry in each.not_covered))
    yield from listed("unverified", unverified_lines(line for each in found for line in each.unverified))
    yield from listed("baseline fault", (entry for each in found for entry in each.baseline_faults))
    yield from listed("terms", concessions(terms))
