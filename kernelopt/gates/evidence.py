"""A gate's counterexample and coverage, in the user's terms."""

import dataclasses
from collections.abc import Callable, Iterable

from kernelopt.gates.verdict import Gate
from kernelopt.jobs.helion import default_configs
from kernelopt.jobs.records import Launch, Terms, Unverified

NARROWING = "if such inputs never occur, --assume EXPR narrows the domain"


def renamed(gate: Gate, name: Callable[[str], str]) -> Gate:
    """With each path in the snapshot replaced by the user's name for that file."""
    example, coverage = gate.counterexample, gate.coverage
    if example and example.path:
        example = dataclasses.replace(example, path=name(example.path))
    if coverage:
        unverified = tuple(dataclasses.replace(each, path=name(each.path)) for each in coverage.unverified)
        coverage = dataclasses.replace(coverage, unverified=unverified)
    return dataclasses.replace(gate, counterexample=example, coverage=coverage)


def hint(gate: Gate) -> str | None:
    return NARROWING if gate.counterexample and gate.counterexample.variation else None


def line_ranges(lines: Iterable[int]) -> str:
    """As in "3-5, 9"."""
    runs: list[list[int]] = []
    for line in sorted(set(lines)):
        if runs and runs[-1][-1] == line - 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def unverified_lines(unverified: Iterable[Unverified]) -> list[str]:
    """One entry for each file and reason."""
    groups: dict[tuple[str, str], list[int]] = {}
    for each in unverified:
        groups.setdefault((each.path, each.reason), []).append(each.line)
    return [f"{path}:{line_ranges(lines)} ({reason})" for (path, reason), lines in groups.items()]


def provisos(side: str, launches: Iterable[Launch]) -> list[str]:
    """Where what is timed is not what the user's first call would settle on, no figure may be given without this."""
    untuned = [launch.kernel for launch in launches if launch.helion and launch.helion.choice == "default"]
    return [f"{side} is {default_configs(untuned)}"] if untuned else []


def concessions(terms: Terms) -> list[str]:
    allowed = {"lower precision": terms.lower_precision, "replacing library calls": terms.replace_library_calls}
    return [f"assuming {each}" for each in terms.assume] + [f"allowing {what}" for what in allowed if allowed[what]]
