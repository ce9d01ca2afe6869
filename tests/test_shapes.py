"""Workloads of several calls. The launches are real, traced from each candidate's text; their times are made up."""

import dataclasses
import math
import re

import pytest

from fake_gpu import traced
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.pins import in_call
from kernelopt.jobs.records import CallProfile, Edit, Machine, Profile, Trial
from kernelopt.search.proposer import Attempt, History, Propose
from kernelopt.tuner.tuner import Tuner
from support import IMPORTS, SCALE, changed, example

SIZED = changed(
    SCALE, "def get_inputs():\n    return [torch.randn(4096), 0.5]", "def get_workloads():\n    return CALLS"
)
LAUNCH = "    scale_kernel[(triton.cdiv(n, 128),)](x, out, n, factor, BLOCK=128)  # the launch\n"


def with_calls(text, *sizes):
    return changed(text, "CALLS", f"[[torch.randn(n), 0.5] for n in {sizes}]")


def away(value, best):
    return 1 + 0.2 * abs(math.log2(value / best))


def wanting(blocks):
    """A launch's time, where each size has its own best block."""
    return lambda given: away(given["BLOCK"], blocks[given["n"]]) * away(given.get("num_warps", 4), 4)


def tune(target, cost, weights=()):
    """The whole search's attempts, the fastest first."""

    def calls(edit):
        for number, launches in enumerate(traced(target, edit)):
            timed = tuple(dataclasses.replace(each, time_ms=cost(each.arguments)) for each in launches)
            weight = weights[number] if weights else 1.0
            yield CallProfile("x", timed, sum(each.time_ms for each in timed), weight=weight)

    history, tuner = (
        History(Profile(Machine("3", cpus=4, gpu="Fake"), tuple(calls(Edit())))),
        Tuner(target, pytest.fail),
    )
    while isinstance(step := tuner.step(history), Propose):
        number, new = history.attempts[-1].step + 1 if history.attempts else 0, []
        for candidate in step.candidates:
            timed = Profile(history.profile.machine, tuple(calls(candidate.edit)))
            trial = Trial(0, "timed", time_ms=timed.time_ms, call_ms=tuple(call.time_ms for call in timed.calls))
            new.append(Attempt(candidate, number, trial))
        history = dataclasses.replace(history, attempts=(*history.attempts, *new))
    return sorted(history.attempts, key=lambda each: (round(each.time_ms, 6), each.candidate.complexity))


def text_of(target, attempt):
    return target.blobs[attempt.edit.files[target.subject.path]].decode()


def passes_the_gates(bench, attempt):
    verdict = Cascade(bench.target, bench.profile, bench.worker, print).judge(attempt.edit)
    assert verdict.correct, verdict.obstacle


def test_calls_that_want_different_blocks_get_a_size_rule(project):
    with project.bench(with_calls(SIZED, 300, 500, 9000)) as bench:
        best = tune(bench.target, wanting({300: 64, 500: 64, 9000: 4096}))[0]
        assert best.trial.call_ms == (1, 1, 1)
        assert text_of(bench.target, best) == changed(
            bench.target.module.text,
            LAUNCH,
            "    if n <= 2048:\n"
            "        scale_kernel[(triton.cdiv(n, 64),)](x, out, n, factor, BLOCK=64)\n"
            "    else:\n"
            "        scale_kernel[(triton.cdiv(n, 4096),)](x, out, n, factor, BLOCK=4096)  # the launch\n",
        )
        passes_the_gates(bench, best)


def test_a_rare_call_that_the_best_point_would_slow_keeps_its_launch_and_variables(project):
    launch = (
        "    block = 128\n    grid = (triton.cdiv(n, block),)\n    scale_kernel[grid](x, out, n, factor, BLOCK=block)\n"
    )
    target = project.target(with_calls(changed(SIZED, LAUNCH, launch), 300, 9000).replace("    ", "\t"))
    best = tune(target, wanting({300: 128, 9000: 512}), weights=(0.01, 1.99))[0]
    assert best.trial.call_ms == (1, 1)
    assert (
        "\tblock = 128\n\tgrid = (triton.cdiv(n, block),)\n"
        "\tif n <= 1024:\n\t\tscale_kernel[grid](x, out, n, factor, BLOCK=block)\n"
        "\telse:\n\t\tscale_kernel[(triton.cdiv(n, 512),)](x, out, n, factor, BLOCK=512)\n"
    ) in text_of(target, best)


def test_calls_that_agree_get_one_launch(project):
    target = project.target(with_calls(SIZED, 300, 9000))
    assert all("if " not in text_of(target, each) for each in tune(target, wanting({300: 512, 9000: 512})))


def test_a_launch_below_a_size_rule_is_tuned_too(project):
    second = "    if factor > 0:\n        scale_kernel[(triton.cdiv(n, 128),)](x, out, n, 0.25, BLOCK=128)\n"
    text = changed(SIZED, LAUNCH, LAUNCH + second)
    text = changed(text, "CALLS", "[[torch.randn(300), -1.0], [torch.randn(9000), -1.0], [torch.randn(700), 1.0]]")
    sized = wanting({300: 64, 700: 64, 9000: 1024})
    cost = lambda given: away(given["BLOCK"], 2048) if given["factor"] == 0.25 else sized(given)  # noqa: E731
    attempts = tune(project.target(text), cost)
    assert attempts[0].trial.call_ms == (1, 1, 2)


def test_each_width_of_a_row_kernel_is_tuned_under_its_own_guard(project):
    text = example("rms_norm")
    calls = "def get_workloads():\n    return [[torch.randn(8, n), torch.randn(n), 1e-6] for n in (50, 200)]\n"

    def cost(given):
        rows, warps = given.get("ROWS", 1), given.get("num_warps", 4)
        return away(rows, 4) * away(warps, 2) if given["n_cols"] == 50 else away(rows, 1) * away(warps, 8)

    with project.bench(text[: text.index("def get_inputs")] + calls) as bench:
        best = tune(bench.target, cost)[0]
        assert best.trial.call_ms == (1, 1)
        assert re.findall(r"^    ((?:el)?if .*|else):", text_of(bench.target, best), re.MULTILINE) == [
            "if block == 256",
            "elif block == 64",
            "else",
        ]
        passes_the_gates(bench, best)


def autotuned(key, *sizes):
    configs = '[triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256}, num_warps=2)]'
    text = changed(SIZED, "@triton.jit", f"@triton.autotune({configs}, key={key})\n@triton.jit")
    launch = '    scale_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n, factor)\n'
    return with_calls(changed(text, LAUNCH, launch), *sizes)


def blocks(attempt, calls):
    return [in_call(attempt.edit.pins, call)["scale_kernel"]["BLOCK"] for call in range(calls)]


def test_an_autotuned_kernel_gets_a_config_for_each_key(project):
    with project.bench(autotuned('["n"]', 300, 500, 9000)) as bench:
        best = tune(bench.target, wanting({300: 64, 500: 128, 9000: 2048}))[0]
        assert blocks(best, 3) == [64, 128, 2048]
        assert re.findall(r'"BLOCK": (\d+)', text_of(bench.target, best)) == ["128", "256", "64", "2048"]
        passes_the_gates(bench, best)


def test_calls_that_the_key_does_not_tell_apart_share_a_config(project):
    attempts = tune(project.target(autotuned("[]", 300, 9000)), wanting({300: 64, 9000: 2048}))
    assert all(len(set(blocks(each, 2))) == 1 for each in attempts)


def test_another_autotuned_kernel_keeps_the_config_that_the_baseline_chose(project):
    text = autotuned("[]", 300)
    other = text[len(IMPORTS) : text.index("def get_workloads")].replace("scale", "shift")
    target = project.target(f"{text}\n{other}def run(x, factor):\n    return shift(scale(x, factor), factor)\n")
    chosen = {"BLOCK": 256, "num_warps": 2, "num_stages": 3}
    (launches,) = traced(target, Edit(pins={"shift_kernel": chosen}))
    profile = Profile(Machine("3", cpus=4, gpu="Fake"), (CallProfile("x", launches, 2.0),))
    candidates = Tuner(target, pytest.fail).step(History(profile)).candidates
    assert {each.edit.pins["shift_kernel"] == chosen for each in candidates} == {True}
