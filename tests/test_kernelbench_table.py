"""How the KernelBench table counts what was kept, what failed and what is missing."""

from benchmarks.kernelbench.table import table


def entry(ours, **speedups):
    comparators = {"default_ms": 2.0, "speedups": {"eager": 8.0, **speedups}, "failures": {}}
    return {"ours": ours, "kernels": {"measured": 1.0}, "comparators": comparators}


def test_a_failure_counts_as_one_and_is_listed_and_eager_is_not_inductors():
    won = entry({"measured": 4.0, "seconds": 30.0}, **{"max-autotune": 0.25, "descent": 9.0})
    failed = entry({"error": "Traceback\nit falls back"}, graphs=0.5)
    _, _, *lines = table({"1-11": failed, "1-3": won})
    assert lines == [
        "| 1-3 | 2.000 | 8.00 | 0.25 | 9.00 | 4.00 | 1.00 | 30 |",
        "| 1-11 | 2.000 | 8.00 | 1.00 | 1.00 | 1.00 | 1.00 |  |",
        "| **Level 1**, 2 problems |  | 8.00 | 0.50 | 3.00 | 2.00 | 1.00 |  |",
        "\nThe median run takes 30 s.",
        "- 1-11, ours: it falls back",
    ]


def test_a_column_with_a_gap_has_no_mean():
    lines = list(table({"2-4": entry({"measured": 4.0}), "2-12": {"ours": {"measured": 1.0}}}))
    assert lines[-1] == "| **Level 2**, 2 problems |  |  |  |  | 2.00 |  |  |"
