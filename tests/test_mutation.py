"""The mutation benchmark's result must be of today's examples, and leave nothing unexplained."""

import pytest

from benchmarks.mutation.mutants import mutants
from benchmarks.mutation.table import disputed, equivalents
from benchmarks.result_file import load
from support import ROOT, example

RESULTS = load(ROOT / "benchmarks/mutation/results.json")


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_the_result_has_each_mutant_of_the_example(name):
    names = [mutant.name for mutant in mutants(example(name))]
    assert names == [each["name"] for each in RESULTS[name]["mutants"]]
    assert set(equivalents().get(name, {})) <= set(names)


def test_a_survivor_without_a_reason_is_disputed():
    survivor = {"name": "x → y", "compiles": True, "verdict": "accept", "detail": ""}
    assert list(disputed(RESULTS | {"other": {"mutants": [survivor]}})) == ["other: x → y: accept: "]
