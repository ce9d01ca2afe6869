"""Helion kernels through the real Helion, compiler and interpreter."""

import contextlib
import dataclasses
import json
import re

import pytest

import llm_server
import support
from helion_lab import KERNEL, PRODUCT, SCALE, STORE, Clocked, hill, lend, line_of, one_worker  # noqa: F401
from kernelopt.agents import tuning
from kernelopt.commands.optimize import optimize, resume
from kernelopt.jobs import kinds
from kernelopt.jobs.helion import Forcing
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Effort, Settings
from kernelopt.source.module import Module
from kernelopt.source.pinning import Pin, pinned
from kernelopt.targets.base import Request
from scripts import code, plans, role
from support import changed

DYNAMIC = changed(SCALE, "helion.kernel()", "helion.kernel(static_shapes=False)")
X = {"x": "(torch.float32, 4096)"}


@pytest.fixture
def clock(lend, monkeypatch):  # noqa: F811
    """Puts a clock on the worker for the commands that follow, and returns the list of those that they get."""

    def put(**options):
        made = []

        def local(*arguments, **more):
            with lend(*arguments, **more) as worker:
                made.append(Clocked(worker, **options))
            return contextlib.nullcontext(made[-1])

        monkeypatch.setattr(Worker, "local", local)
        return made

    return put


def with_pin(text, **config):
    return pinned(Module(text), Pin("scale", config, (9, 0), X)).text


def test_launches_of_both_kinds_have_the_users_names_and_lines(project):
    triton_part = support.SCALE.partition("def get_inputs")[0].replace("def scale(", "def by_hand(")
    run = "def run(x, factor):\n    return scale(by_hand(x, factor), factor=factor)\n"
    text = changed(SCALE, KERNEL, f"{triton_part}{KERNEL}\n\n{run}")
    with project.bench(text) as bench:
        by_hand, by_helion = bench.profile.launches
    assert (by_hand.kernel, by_hand.helion) == ("scale_kernel", None)
    assert (by_helion.kernel, by_helion.line) == ("scale", line_of(text, "for tile in"))
    assert by_helion.path == by_helion.caller == "project/kernel.py" and by_helion.binary.registers > 0
    assert (by_helion.helion.choice, by_helion.helion.arguments) == ("default", X)
    assert re.search(rf"tl\.load\(x .*  # line {line_of(text, STORE)}\n", by_helion.helion.triton)


def test_faults_are_found_on_helions_lines(project):
    def edit(new):
        return changed(DYNAMIC, STORE, f"        values = x[tile]\n{new}")

    line = line_of(DYNAMIC, STORE) + 1
    with project.bench(DYNAMIC) as bench:
        assert bench.rejects(edit("        out[tile, tile] = values\n"), "static", "of the candidate").line == line
        for_triton = '        out[tile] = hl.inline_triton("tl.nonsense({0})", args=(values,), output_like=values)\n'
        assert bench.rejects(edit(for_triton), "static", "nonsense").line == line
        stray = edit("        out[tile] = values * factor + 0 * x[tile.index + 1]\n")
        assert bench.rejects(stray, "correctness", "a load out of bounds").line == line
        assert bench.rejects(edit("        out[tile] = values + factor\n"), "correctness", "float64").element
        to_torch = changed(DYNAMIC, "    return out", "    return torch.mul(x, factor)")
        bench.rejects(to_torch, "static", "hands work to torch")
        tunes = DYNAMIC.replace("def scale(", "def inner(") + "def scale(x, factor):\n    inner.autotune((x, factor))\n"
        bench.rejects(tunes, "static", "it calls Helion's autotune()")


def test_a_right_edit_passes_with_static_shapes_and_names_the_lines_that_never_ran(project):
    rare = "        if factor == 12345.0:\n            same = same * 0\n"
    text = changed(
        SCALE, STORE, f"        values = x[tile]\n        same = values\n{rare}        out[tile] = factor * same\n"
    )
    with project.bench(SCALE) as bench:
        verdict = bench.judge(text)
    assert [gate.status for gate in verdict.gates] == ["passed", "passed", "passed", "skipped"]
    coverage = verdict.gates[1].coverage
    assert [(each.line, each.reason) for each in coverage.unverified] == [(line_of(text, "same * 0"), "never ran")]
    assert {"offsets past 2^31", "caps on grids and blocks", "4096→1"} <= set(coverage.covered)


def test_precision_is_kept_and_float64_decides(project):
    with project.bench(PRODUCT) as bench:
        bench.rejects(changed(PRODUCT, 'dot_precision="ieee", ', ""), "static", "tl.dot works in tf32")
        rounded = changed(PRODUCT, "= total\n", "= total.to(torch.float16).to(torch.float32)\n")
        example = bench.rejects(rounded, "correctness", "the baseline in float64")
    assert (
        float(example.exact) == pytest.approx(float(example.expected), rel=1e-3) and example.exact != example.expected
    )


def test_a_config_pinned_for_a_large_shape_is_tried_on_the_small_ones(project):
    wide = changed(DYNAMIC, "4096", "1 << 22")
    # Right for any block but the pinned one, which no shape that the interpreter runs would get from the source.
    text = changed(wide, "x[tile] * factor", "x[tile] * factor + (tile.block_size == 8192)")
    text = pinned(
        Module(text), Pin("scale", {"block_sizes": [8192]}, (9, 0), {"x": f"(torch.float32, {1 << 22})"})
    ).text
    with project.bench(wide) as bench:
        assert "4194304" not in bench.rejects(text, "correctness", "output").inputs


def test_every_listed_config_is_checked_and_none_is_tuned_for(project):
    listed = "configs=[helion.Config(block_sizes=[256]), helion.Config(block_sizes=[512])]"
    text = changed(DYNAMIC, "static_shapes=False", f"static_shapes=False, {listed}")
    with project.bench(text) as bench:
        assert [each.helion.choice for each in bench.profile.launches] == ["listed"]
        second_is_wrong = changed(text, "x[tile] * factor", "x[tile] * factor + (tile.block_size == 512)")
        bench.rejects(second_is_wrong, "correctness", "with the config {'scale': {'configs': 1}}")


def test_an_imposed_config_is_compiled_and_launches_what_its_pin_does(project):
    config = {"block_sizes": [2048], "num_warps": 8, "pid_type": "persistent_interleaved", "maxnreg": 128}
    proxy, broken = (Edit(pins=Forcing("scale", X, json.dumps(each)).pins) for each in (config, {"block_sizes": [3]}))
    with project.bench(SCALE) as bench:
        edits = (proxy, Edit(bench.target.stitch(with_pin(SCALE, **config))), broken)
        trials = sorted(bench.worker.stream(kinds.Screen(bench.target.subject, edits)), key=lambda trial: trial.index)
    assert sorted(trial.status for trial in trials[:2]) == ["compiled", "duplicate"]
    assert trials[2].status == "failed" and "InvalidConfig" in trials[2].detail


def test_helions_autotuner_finds_the_best_and_a_resumed_run_times_nothing_twice(project, clock):
    text, control = changed(DYNAMIC, "def get_inputs", "# Mine.\ndef get_inputs"), Control()
    settings = Settings(project.root, budget=200)

    def stop_in_the_second_batch(count):
        if count == 40:
            raise KeyboardInterrupt

    before = clock(on_trial=stop_in_the_second_batch)
    with pytest.raises(KeyboardInterrupt):
        optimize(Request(project.write("kernel.py", text)), settings, control)
    with project.bench(SCALE):  # another subject, for which the worker forgets the search
        pass
    after = clock(real_gates=True)
    (run,) = (project.root / ".kernelopt/runs").iterdir()
    found = resume(run.name, (), settings, control)

    result, (default,) = found.result, found.profile.launches
    assert result.outcome == "optimized" and result.speedup == pytest.approx(hill(default.helion.config))
    assert "the baseline is Helion's default config for scale, not an autotuned one" in result.headline
    assert not re.search(r"^-[^-]", result.diff, re.MULTILINE) and "+    x=(torch.float32, 4096),\n" in result.diff
    first, second = before[0].screened[:-1], after[-1].screened
    assert len({*first, *second}) == len(first) + len(second)
    # Had the new search not retraced the old one's steps, it would have begun with configs of its own.
    asked = next(job for job in after[-1].jobs if isinstance(job, kinds.AskAutotuner))
    with project.bench(text) as bench:
        again = bench.worker.run(dataclasses.replace(asked, inquiry=dataclasses.replace(asked.inquiry, times={})))
    assert set(again.configs) <= set(asked.inquiry.times)


def test_without_a_gpu_nothing_is_tuned_and_the_result_says_why(project):
    result = optimize(Request(project.write("kernel.py", SCALE)), Settings(project.root), Control()).result
    assert (result.outcome, result.speedup, result.diff) == ("kept", None, "")
    assert "there is no GPU for Helion's autotuner" in result.reason


def test_agents_see_the_generated_code_and_their_rewrite_is_tuned_afresh(project, clock, monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_BATCHES", 1)
    monkeypatch.setattr(tuning, "SHORT_BATCHES", 1)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    rewrite = changed(DYNAMIC, STORE, "        quick = x[tile]\n        out[tile] = quick * factor\n").partition(
        "def get_"
    )[0]
    replies = iter([changed(rewrite, "static_shapes=False", ""), changed(rewrite, "quick *", "nonesuch *"), rewrite])
    agents = {
        "planner": lambda: plans("load first"),
        "executor": lambda: code(next(replies)),
        "summarizer": lambda: "{}",
    }
    clock()
    with llm_server.scripted(lambda body: agents[role(body)]()) as server:
        settings = Settings(project.root, llm="m", llm_url=server.url, effort=Effort(iterations=1))
        result = optimize(Request(project.write("kernel.py", DYNAMIC)), settings, Control()).result
    planning, _, second, third = (body["messages"] for body in server.requests if role(body) != "summarizer")

    assert planning[0]["content"].startswith("You make Helion kernels faster")
    # The tuner's best may load through pointers or a descriptor, and inside a persistent loop.
    assert re.search(rf" # {re.escape(STORE.strip())}\n +\w+ = .*load\(", planning[1]["content"])
    assert "@_pinned(" in planning[1]["content"] and "def _pinned" not in planning[1]["content"]
    assert "lost its setting `static_shapes=False`" in second[-1]["content"]
    assert "out[tile] = nonesuch * factor" in third[-1]["content"]
    assert result.outcome == "optimized" and result.changes[1] == "load first" and len(result.changes) == 3
    assert "+        quick = x[tile]" in result.diff and result.diff.count("+@_pinned(") == 1
