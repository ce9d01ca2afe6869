"""The gates on a model's exports, and what the tuner does when one is turned away."""

import contextlib
import re
from types import SimpleNamespace

import pytest
import torch

from kernelopt.exports.reading import read_export
from kernelopt.exports.regions import regions_of
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs import kinds
from kernelopt.jobs.records import Counterexample, Edit, Finding, Laps, Race, Terms
from kernelopt.pool.control import Control
from kernelopt.search.asking import Asking
from kernelopt.search.budget import Budget
from kernelopt.search.driver import Search
from kernelopt.search.journal import Journal
from kernelopt.store.index import Store
from kernelopt.tuner.model.choice import Choice
from kernelopt.tuner.model.tuner import ModelTuner
from kernelopt.worker.judge.pairs import Mismatch, roughly_equal
from kernelopt.worker.model import arbiter, variations
from models import CONVOLUTION, FIXED_INPUTS, HALVES, REVERSE_SUM, bench_of
from support import changed

# Each release of torch numbers its variables in another way.
SUM = re.compile(r"(tmp\d+) = tl\.sum\((tmp\d+), 1\)")
WEIGHT = re.compile(r"tl\.load\(in_ptr3 .*")


def edited(text, old, new):
    if isinstance(old, re.Pattern):
        found = old.search(text)
        old, new = found[0], found.expand(new)
    return changed(text, old, new)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Which variation is the first to catch a fault depends on the seed."""
    with bench_of(CONVOLUTION, tmp_path_factory.mktemp("model").resolve(), seed=0) as found:
        yield found


def judged(bench, old, new, regions=None):
    """Gates 1 and 2 on an export with one change: by default of the reduction, and of the last two kernels as a run."""
    target, worker, profile, _ = bench
    regions = regions or [regions_of(profile.capture)[2], regions_of(profile.capture, 2)[-1]]
    files = Choice().candidate(target, profile.machine, profile.capture, regions).edit.files
    text = edited(target.blobs[files[target.subject.path]].decode(), old, new)
    edit = Edit(target.blobs.add_files({target.subject.path: text.encode()}))
    return Cascade(target, profile, worker, lambda _: None).check(edit).obstacle


@pytest.mark.parametrize(
    ("old", "new", "gate", "message"),
    [
        ("'options': {", "'options': {'max_autotune': True, ", "static", "may change library calls"),
        ("'padded': []", "'padded': 'all'", "static", "a sorted list of matmuls"),
        ("if self.model.training:", "if False:", "static", "its Optimized is not the one"),
        (": '',", ": '', 1: '',", "static", "replace more than generated kernels"),
        (
            "    xblock_1 = 4\n",
            "    in_out0.copy_(in_out0.flip(1).cumsum(1).flip(1))\n    xblock_1 = 4\n",
            "static",
            "cumsum in",
        ),
        ("    xblock_1 = 4\n", "    open('log', 'w')\n    xblock_1 = 4\n", "static", "it changes files"),
        ("grid_2 = (triton.cdiv(256,", "grid_2 = (triton.cdiv(240,", "correctness", "steps_6_to_7: in_out0[7, 16] is"),
        (SUM, r"\1 = tl.sum(\2.to(tl.float16).to(tl.float32), 1)", "correctness", "and float64 has"),
        (SUM, r"\1 = tl.sum(tl.minimum(\2, 20.0), 1)", "correctness", "step_4 (zeros among the constants)"),
        (SUM, r"\1 = tl.sum(tl.minimum(\2, 500.0), 1)", "correctness", "step_4 (mean 1e3)"),
        (SUM, r"tl.store(in_ptr1 + x0, tmp1 + 1, xmask)\n    \g<0>", "correctness", "step_4: "),
    ],
)
def test_a_faulty_export_is_turned_away(bench, old, new, gate, message):
    obstacle = judged(bench, old, new)
    assert (obstacle.name, obstacle.status) == (gate, "failed") and message in obstacle.detail, obstacle


def test_another_order_of_a_sum_passes(bench):
    assert judged(bench, SUM, r"\1 = tl.sum(\2 * 3, 1) / 3\n    \1 = \1") is None


def test_gate_3_sees_a_weight_that_is_left_out_because_it_is_one(bench):
    target, worker, profile, _ = bench
    files = Choice().candidate(target, profile.machine, profile.capture, regions_of(profile.capture)[2:3]).edit.files
    text = edited(target.blobs[files[target.subject.path]].decode(), WEIGHT, "1.0")
    edit = Edit(target.blobs.add_files({target.subject.path: text.encode()}))
    finding = worker.run(kinds.CheckWhole(target.subject, edit))
    assert finding.status == "failed" and finding.detail.startswith("with its weights changed after a call: output[")


def test_gate_3_sees_a_stale_copy_of_a_weight(bench):
    target, worker, profile, _ = bench
    files = Choice().candidate(target, profile.machine, profile.capture, regions_of(profile.capture)[1:2]).edit.files
    text = target.blobs[files[target.subject.path]].decode()
    text = changed(
        text, "    yblock =", "    in0 = vars(step_2).setdefault(str(in0.data_ptr()), in0.clone())\n    yblock ="
    )
    finding = worker.run(
        kinds.CheckWhole(target.subject, Edit(target.blobs.add_files({target.subject.path: text.encode()})))
    )
    assert finding.status == "failed" and finding.detail.startswith("with its weights changed after a call")


LATER = """
    vars(step_1)["calls"] = vars(step_1).get("calls", 0) + 1
    out0.mul_({} if vars(step_1)["calls"] > 10 else 1)

\\g<0>"""


@pytest.mark.parametrize(
    ("model", "findings"),
    [
        (REVERSE_SUM, {1.0000001: "", 1.001: "and float64 has", 1.5: "far from the baseline's"}),
        (changed(REVERSE_SUM, "cumsum(x.", "cumsum(x.add_(1)."), {1.00002: "", 1.5: "far from the baseline's"}),
    ],
    ids=["without a state", "with one, which float64 cannot follow"],
)
def test_gate_4_sees_results_that_go_wrong_only_after_many_calls(tmp_path, model, findings):
    with bench_of(model, tmp_path.resolve()) as (target, worker, profile, _):
        files = Choice().candidate(target, profile.machine, profile.capture, regions_of(profile.capture)[:1]).edit.files
        for factor, message in findings.items():
            text = target.blobs[files[target.subject.path]].decode()
            text = edited(text, re.compile(r"\n\n\n# What follows"), LATER.format(factor))
            edit = Edit(target.blobs.add_files({target.subject.path: text.encode()}))
            outputs = worker.run(kinds.RunRace(target.subject, edit)).outputs
            assert outputs.status == ("failed" if message else "passed") and message in outputs.detail, outputs


def test_a_part_of_a_buffer_is_judged_alone_and_the_rest_must_stay(tmp_path):
    with bench_of(HALVES, tmp_path.resolve()) as bench:
        regions, launch = regions_of(bench[2].capture)[:1], "    xblock ="
        assert judged(bench, launch, f"    pass\n{launch}", regions) is None
        beside = judged(bench, "    tl.store(", "    tl.store(out_ptr0 + 32, 1.0)\n    tl.store(", regions)
        assert "it writes between or beside the elements of" in beside.detail


def test_a_clamp_that_the_models_own_values_never_reach_is_seen_when_they_are_scaled(tmp_path):
    with bench_of(REVERSE_SUM, tmp_path.resolve()) as bench:
        load, regions = re.compile(r"tl\.load\(in_ptr0 .*"), regions_of(bench[2].capture)[:1]
        assert "step_1 (scaled by 30)" in judged(bench, load, r"tl.minimum(\g<0>, 20.0)", regions).detail


def test_a_kernel_may_not_ignore_an_input_that_is_the_same_on_every_seed(tmp_path):
    with bench_of(FIXED_INPUTS.format(rows=3), tmp_path.resolve()) as bench:
        regions, launch = regions_of(bench[2].capture), "    xblock ="
        for shortcut, variation in {
            "in0 = in0.new_ones(32)": "other fixed values",
            "in1 = in1.new_ones(32)": "zeros among the constants",
            "in3 = in3.new_zeros(32)": "other fixed values",
            "in4 = in4.new_ones(32)": "other integers as in4",
            "in5 = torch.arange(32)": "other integers as in5",
        }.items():
            obstacle = judged(bench, launch, f"    {shortcut}\n{launch}", regions[:1])
            assert obstacle.name == "correctness" and f"step_1 ({variation}): out0[" in obstacle.detail, obstacle
        for region in regions:
            assert judged(bench, launch, f"    pass\n{launch}", [region]) is None


@pytest.mark.parametrize(
    ("dtype", "value", "other"),
    [
        (torch.bool, True, False),
        (torch.bool, False, True),
        (torch.uint16, 0, 1),
        (torch.int64, 128, 127),
        (torch.int8, -128, -127),
        (torch.bfloat16, -torch.inf, 0.5),
        (torch.float8_e4m3fn, 1.0, 0.5),
        (torch.float64, 0.0, 0.5),
    ],
)
def test_a_constant_gets_a_second_value_close_to_its_own(dtype, value, other):
    whole, single = torch.full((64, 2), value, dtype=dtype), torch.tensor(value, dtype=dtype)
    for tensor in (whole[:, 0], single):
        variations.unfix(tensor)
    assert (set(whole[:, 0].tolist()), set(whole[:, 1].tolist()), single.item()) == ({value, other}, {value}, other)


@pytest.mark.parametrize("fixed", [torch.arange(2), torch.eye(4), torch.ones(8, 8).tril(2).triu(-2).bool()])
def test_what_is_fixed_gets_another_order_even_if_it_is_symmetric(fixed):
    variations.unfix(other := fixed.clone())
    assert not other.equal(fixed) and sorted(other.flatten().tolist()) == sorted(fixed.flatten().tolist())


@pytest.mark.parametrize("factor", [0.0, -1.0, 1.001, None])
def test_one_result_near_zero_widens_no_other_allowance(factor):
    torch.manual_seed(0)
    x, weight = torch.randn(16384, 256), torch.randn(256, 1) / 16
    session = SimpleNamespace(subject=SimpleNamespace(terms=Terms()), make_room=lambda: None)

    def wide(nudge):
        values = x.double()
        nudge and nudge(values)
        return {"output": values @ weight.double()}

    actual = x.flip(1) @ weight.flip(0) if factor is None else x @ weight * factor
    with contextlib.nullcontext() if factor is None else pytest.raises(Mismatch):
        assert arbiter.require_same(session, {"output": actual}, [lambda: {"output": x @ weight}], wide)


def test_halves_whose_norm_overflows_are_not_roughly_zero():
    values = torch.full((1 << 20,), 100.0, dtype=torch.float16)
    assert not roughly_equal({"output": values}, {"output": torch.zeros_like(values)})


class Blaming:
    """The real worker, but for the gates: one of them fails any export with the kernel that could gain most."""

    def __init__(self, target, worker, gate):
        self._target, self._worker, self._gate, self.stream, self.width = target, worker, gate, worker.stream, 1

    def run(self, job):
        if isinstance(job, kinds.RunRace):
            before, after = (Laps((ms,) * 25, (0.01,) * 25, (ms,) * 25) for ms in (2.0, 1.0))
            return Race((before,), (after,), Finding("passed", ""))
        if not isinstance(job, kinds.CheckVariations | kinds.CheckWhole):
            return self._worker.run(job)
        lines = read_export(self._target.blobs[job.edit.files[job.subject.path]]).lines_of("step_7")
        if not (isinstance(job, self._gate) and lines):
            return Finding("passed", "")
        named = self._gate is kinds.CheckVariations
        return Finding("failed", "wrong", Counterexample("x", line=lines.start if named else None))


@pytest.mark.parametrize("gate", [kinds.CheckVariations, kinds.CheckWhole])
def test_the_region_to_blame_goes_and_the_others_stay(bench, gate):
    target, worker, _, root = bench
    journal, control = Journal(Store(root).begin_run("net.py", {}, {}), target.blobs), Control()
    tuner, pool = ModelTuner(target, kernels_only=True), Blaming(target, worker, gate)
    result = Search(target, tuner, pool, journal, Budget(900, control), Asking(journal, control)).run()
    assert result.outcome == "optimized" and "flip_4" in result.rejected[0].changes[0]
    assert set(result.changes) == set(result.rejected[0].changes[1:]) and len(result.changes) > 1
