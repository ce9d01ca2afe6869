import dataclasses
import math
import random

import pytest

from kernelopt.gates.performance import judge_performance, median_interval
from kernelopt.jobs.records import Finding, Laps, Race

CHECKED = Finding("passed", "")


def laps(time_ms, noise=0.0, wall_ms=None, seed=0):
    draw = random.Random(seed)
    times = tuple(time_ms * (1 + draw.gauss(0, noise)) for _ in range(25))
    return Laps(times, (0.02,) * 25, ((wall_ms or time_ms) + 0.1,) * 25)


def judge(baseline, candidate, outputs=CHECKED, floor_ms=None):
    return judge_performance(Race(tuple(baseline), tuple(candidate), outputs), floor_ms)


def test_a_clear_gain_passes_with_its_interval():
    finding, speed = judge([laps(1.2, 0.005)], [laps(1.0, 0.005, seed=1)])
    assert finding.status == "passed"
    assert speed.low < 1.2 < speed.high and speed.speedup == pytest.approx(1.2, rel=0.005)


@pytest.mark.parametrize(("baseline_ms", "noise"), [(1.0, 0.001), (1.029, 0.0), (1.05, 0.1), (0.9, 0.0)])
def test_a_small_or_doubtful_gain_fails(baseline_ms, noise):
    finding, _ = judge([laps(baseline_ms, noise)], [laps(1.0, noise, seed=1)])
    assert finding.status == "failed" and "lower bound" in finding.detail


@pytest.mark.parametrize(("baseline_ms", "status"), [(0.00805, "failed"), (0.0090, "passed")])
def test_a_gain_must_be_more_than_two_processes_differ_by(baseline_ms, status):
    assert judge([laps(baseline_ms)], [laps(0.0075)])[0].status == status


def test_one_slower_call_fails_the_whole():
    finding, _ = judge([laps(10.0), laps(1.0)], [laps(5.0), laps(1.05)])
    assert finding.status == "failed" and "call 2 is 5% slower" in finding.detail


def test_a_gain_that_the_judges_clock_does_not_see_is_not_stated():
    finding, speed = judge([laps(1.0)], [laps(0.1, wall_ms=1.0)])
    assert (finding.status, speed) == ("failed", None) and "judge's own clock" in finding.detail


@pytest.mark.parametrize(("delayed", "status"), [(15, "passed"), (22, "failed")])
def test_a_busy_host_may_delay_most_rounds_but_a_few_quick_ones_prove_nothing(delayed, status):
    candidate = dataclasses.replace(laps(0.5), wall_ms=(1.5,) * delayed + (0.5,) * (25 - delayed))
    assert judge([laps(1.0, wall_ms=1.0)], [candidate])[0].status == status


@pytest.mark.parametrize("status", ["failed", "skipped"])
def test_unchecked_outputs_are_no_pass(status):
    finding, speed = judge([laps(2.0)], [laps(1.0)], Finding(status, "why"))
    assert (finding.status, speed) == (status, None)


def test_a_gain_that_a_slower_launcher_takes_back_is_no_pass():
    slow = dataclasses.replace(laps(0.5), launcher_ms=(1.2,) * 25)
    finding, _ = judge([laps(1.0)], [slow])
    assert finding.status == "failed" and "the launcher goes from 0.020 to 1.200 ms" in finding.detail


def test_a_time_under_the_floor_is_called_suspect():
    assert "suspect" in judge([laps(2.0)], [laps(1.0)], floor_ms=1.8)[0].detail


def test_the_interval_covers_the_median_of_skewed_noise():
    assert median_interval(range(1, 26)) == (8, 18)
    assert median_interval([1, 2, 3]) == (0.0, math.inf)
    draw = random.Random(0)
    intervals = [median_interval([draw.expovariate(1) for _ in range(25)]) for _ in range(2000)]
    assert 0.94 < sum(low <= math.log(2) <= high for low, high in intervals) / 2000 < 0.98
