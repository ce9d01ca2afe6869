"""The result file as the Markdown of docs/benchmarks.md."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADER = ("Mutation", "Mutants", "Change behaviour", "`allclose`", "Three seeds", "The gates")


def equivalents() -> dict[str, dict[str, str]]:
    """For each example, the mutants that compute what it does, with the reason."""
    return tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text("utf-8"))


def _compiled(results: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((name, each) for name, entry in results.items() for each in entry["mutants"] if each["compiles"])


def disputed(results: dict[str, Any]) -> Iterator[str]:
    """Survivors with no explanation, and equivalent mutants that the gates did not accept."""
    known = equivalents()
    for name, mutant in _compiled(results):
        if mutant["verdict"] != ("accept" if mutant["name"] in known.get(name, {}) else "reject"):
            yield f"{name}: {mutant['name']}: {mutant['verdict']}: {mutant['detail']}"


def table(results: dict[str, Any]) -> Iterator[str]:
    known, found = equivalents(), list(_compiled(results))
    rows: list[tuple[object, ...]] = [HEADER, ("---",) * len(HEADER)]
    for kind in [*dict.fromkeys(each["kind"] for _, each in found), "all"]:
        alike = [(name, each) for name, each in found if kind in (each["kind"], "all")]
        wrong = [each for name, each in alike if each["name"] not in known.get(name, {})]
        plain = (sum(check not in each["passes"] for each in wrong) for check in ("allclose", "three_seeds"))
        rejected = sum(each["verdict"] == "reject" for each in wrong)
        rows.append((kind.capitalize(), len(alike), len(wrong), *plain, rejected))
    yield from (f"| {' | '.join(map(str, row))} |" for row in rows)
    stillborn = sum(len(entry["mutants"]) for entry in results.values()) - len(found)
    yield f"\n{stillborn} more do not compile, and are not counted."
