"""The search and the tuner, on a made-up GPU whose times follow from the candidate's text."""

import re
import shutil
import sqlite3

import pytest

from fake_gpu import FakeGpu, hill
from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs import kinds, records
from kernelopt.pool.control import Control
from kernelopt.search.asking import Asking
from kernelopt.search.budget import Budget
from kernelopt.search.driver import Search
from kernelopt.search.journal import Journal
from kernelopt.store.index import Store
from kernelopt.store.runs import RunFolder
from kernelopt.tuner.tuner import Tuner
from support import IMPORTS, SCALE, changed


def search(project, text=SCALE, folder=None, control=None, **fake):
    target = project.target(text)
    folder = folder or Store(project.root).begin_run(target.label, {})
    gpu = FakeGpu(target, **fake)
    budget = Budget(600, control or Control())
    with folder.claimed():
        folder.load_files(target.blobs)
        journal = Journal(folder, target.blobs)
    return Search(target, Tuner(target), gpu, journal, budget, Asking(journal, budget.control)), gpu


def test_it_climbs_to_the_best_and_reports_gate_4s_figure(project):
    run, gpu = search(project)
    result = run.run()
    assert (result.outcome, result.changes) == ("optimized", ("BLOCK 128 → 4096", "num_warps 4 → 16"))
    assert result.speedup == pytest.approx(1.64 / 1.01)
    assert (result.ceiling.before, result.ceiling.after) == pytest.approx((0.5 / 1.64, 0.5 / 1.01))
    assert "+    scale_kernel[(triton.cdiv(n, 4096),)](x, out, n, factor, BLOCK=4096, num_warps=16)" in result.diff
    assert len(set(gpu.screened)) == len(gpu.screened)


def test_the_runner_up_is_tried_when_the_fastest_fails_a_gate(project):
    result = search(project, wrong=lambda text: "BLOCK=4096, num_warps=16" in text)[0].run()
    (rejected,) = result.rejected
    assert (rejected.changes, rejected.gate.name) == (("BLOCK 128 → 4096", "num_warps 4 → 16"), "correctness")
    assert result.outcome == "optimized" and result.speedup == pytest.approx(1.64 / 1.07 / 1.01)


def test_a_fault_that_the_leaders_share_does_not_hide_a_slower_right_candidate(project):
    result = search(project, wrong=lambda text: not re.search(r"BLOCK=(64|128|256)\b", text))[0].run()
    assert result.outcome == "optimized" and "BLOCK=256" in result.diff


def test_wrong_results_in_the_timed_calls_make_a_candidate_wrong(project):
    class Tiring(FakeGpu):
        def run(self, job):
            wrong = records.Finding("failed", "NaN", records.Counterexample("x"))
            return records.Race((), (), wrong) if isinstance(job, kinds.RunRace) else super().run(job)

    gpu = Tiring(target := project.target(SCALE))
    verdict = Cascade(target, gpu.run(kinds.TakeProfile(target.subject)), gpu, print).judge(records.Edit())
    assert not verdict.correct and verdict.obstacle.counterexample.inputs == "x"


def test_the_baseline_stays_when_none_passes(project):
    result = search(project, wrong=lambda text: True)[0].run()
    assert (result.outcome, result.diff, result.speedup, result.files) == ("kept", "", None, {})
    assert [gate.status for gate in result.gates] == ["passed", "failed", "skipped", "skipped"]


def test_a_kernel_at_the_ceiling_gets_one_short_look(project):
    run, gpu = search(project, cost=lambda text: 1.0, floor_ms=0.98)
    result = run.run()
    assert result.outcome == "kept" and result.reason.startswith("already at 98% of copy bandwidth")
    assert 0 < len(gpu.screened) <= 16


def test_an_interrupted_search_verifies_the_best_so_far(project):
    control = Control()
    run, gpu = search(project, control=control, on_trial=lambda count: count == 3 and control.wrap_up.set())
    result = run.run()
    assert (result.outcome, result.reason, len(gpu.screened)) == ("optimized", "the search was interrupted", 4)
    assert result.timing.candidate_ms == pytest.approx(min(map(hill, gpu.screened)) * 1.01)


def test_each_hot_kernel_of_a_file_is_tuned_in_turn(project):
    kernel = SCALE[len(IMPORTS) : SCALE.index("def get_inputs")]
    text = (
        SCALE + kernel.replace("scale", "shift") + "def run(x, factor):\n    return shift(scale(x, factor), factor)\n"
    )
    result = search(project, text)[0].run()
    assert result.diff.count("BLOCK=4096, num_warps=16") == 2


def killed_run(project, after):
    def kill(count):
        if count == after:
            raise KeyboardInterrupt

    run, gpu = search(project, on_trial=kill)
    with pytest.raises(KeyboardInterrupt):
        run.run()
    moved = project.root / "elsewhere"
    shutil.move(project.root / ".kernelopt/runs" / run.journal.run, moved)
    with (moved / "journal.jsonl").open("a") as journal:
        journal.write('{"trial": {"ind')
    return RunFolder(moved), gpu.screened


def test_a_killed_run_moves_and_goes_on_without_measuring_anything_again(project):
    whole, whole_gpu = search(project)
    expected = whole.run()
    folder, before = killed_run(project, after=7)
    resumed, gpu = search(project, folder=folder)
    assert resumed.run().diff == expected.diff
    assert before + gpu.screened == whole_gpu.screened


def test_timings_from_another_card_are_not_reused(project):
    folder, before = killed_run(project, after=7)
    resumed, gpu = search(project, folder=folder, name="Other")
    resumed.run()
    assert gpu.screened[:7] == before


def test_a_launch_that_cannot_be_edited_is_explained_and_not_kept(project):
    text = changed(
        SCALE, "scale_kernel[(triton.cdiv(n, 128),)](", "launch = scale_kernel[(triton.cdiv(n, 128),)]\n    launch("
    )
    with pytest.raises(KernelOptError, match="cannot tune scale_kernel"):
        search(project, text + "\nrun = scale\n")[0].run()


def test_a_store_from_a_newer_version_is_refused(project):
    Store(project.root).begin_run("k.py", {})
    index = sqlite3.connect(project.root / ".kernelopt/index.sqlite")
    index.execute("PRAGMA user_version = 99")
    index.close()
    assert "newer KernelOPT" in project.refusal("runs")
