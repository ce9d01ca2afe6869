"""Nsight Compute's counters. The report is part of one that ncu 2025.3 wrote on an H100, for two of the examples."""

import dataclasses
from pathlib import Path

import pytest

from kernelopt.analysis.counters import regime
from kernelopt.cli import report
from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import CallProfile, Counters, Machine, Profile
from kernelopt.worker import ncu

REPORT = (Path(__file__).parent / "data/ncu-report.csv").read_text()
CALL = CallProfile("x", (), 1.0, 0.01)


def test_a_real_report():
    softmax, column_sum = ncu.read_report(REPORT)
    assert (softmax.kernel, softmax.read_bytes, softmax.possible_occupancy_percent) == ("softmax_kernel", 524333824, 25)
    assert (regime(CALL, softmax), regime(CALL, column_sum)) == ("near-optimal", "underutilized")
    assert next(iter(column_sum.stalls.items())) == ("long_scoreboard", pytest.approx(89, abs=1))
    # Two rules with a higher estimate are about one unit, and not about the kernel's time.
    assert [(each.rule, each.gain_percent) for each in column_sum.advice] == [
        ("CPIStall", 88.2),
        ("AchievedOccupancy", 88.2),
        ("LaunchConfiguration", 51.52),
    ]
    assert "only 64 blocks" in column_sum.advice[2].text and "If you" not in column_sum.advice[2].text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n", "may not read this GPU's counters"),
        ("==ERROR== Failed to initialize the profiler: LibraryNotLoaded.\n", "ncu failed: Failed to initialize"),
        ("==WARNING== No kernels were profiled.\n", "no counters"),
        ('"ID","Other"\n"0","1"\n', "no counters"),
    ],
)
def test_a_report_without_counters_says_why(text, message):
    with pytest.raises(KernelOptError, match=message):
        ncu.read_report(text)


def test_the_classes():
    shares = [(81, 5), (5, 81), (70, 65), (30, 60), (59, 59)]
    found = [regime(CALL, Counters("k", *each)) for each in shares]
    assert found == ["near-optimal", "near-optimal", "compute-bound", "memory-bound", "underutilized"]
    assert regime(dataclasses.replace(CALL, floor_ms=0.7, bound="memory")) == "memory-bound" and regime(CALL) is None


def test_people_see_the_counters_or_why_there_are_none():
    machine, call = Machine("3", 4, gpu="Card"), dataclasses.replace(CALL, counters=tuple(ncu.read_report(REPORT)))
    text = " ".join(" ".join(report.profile(Profile(machine, (call,)))).split())
    assert "DRAM 524 MB read, 504 MB written" in text and "% waiting for global memory" in text
    assert "No hardware counters: no ncu." in report.profile(Profile(machine, (CALL,), no_counters="no ncu"))
