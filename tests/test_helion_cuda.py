"""What Helion does only for a CUDA card, on the card that stands in for one."""

import json

import pytest

from helion_descriptors import (
    DOUBLE,
    STATIC,
    STORE,
    X,
    configured,
    has_host_descriptors,
    launch_of,
    two_loops,
    with_pin,
)
from helion_lab import lend, line_of, one_worker  # noqa: F401
from kernelopt.jobs import kinds
from kernelopt.jobs.helion import Inquiry
from kernelopt.jobs.records import Edit
from support import changed


@pytest.mark.parametrize(("arch", "offered"), [(90, True), (80, False)])
def test_host_descriptors_are_searched_and_pinned_where_the_card_has_them(project, arch, offered):
    with project.bench(DOUBLE, arch=arch) as bench:
        asked = kinds.AskAutotuner(bench.target.subject, Edit(), Inquiry("double", X, 0, (), False, {}))
        assert (
            any(json.loads(each).get("host_tensor_descriptors") for each in bench.worker.run(asked).configs) == offered
        )
        launch = launch_of(bench, with_pin(DOUBLE))
    assert (launch.helion.choice, has_host_descriptors(launch)) == ("pinned" if offered else "default", offered)


def test_a_pin_with_host_descriptors_goes_through_the_gates_on_every_layout_and_shape(project):
    with project.bench(DOUBLE) as bench:
        covered = bench.accepts(with_pin(changed(DOUBLE, "* 2", "+ x[rows, columns]"))).covered
        assert {"sliced", "transposed", "64→1"} <= set(covered)
        wrong_when_pinned = changed(DOUBLE, "* 2", "* 2 + (rows.block_size == 2)")
        bench.rejects(with_pin(wrong_when_pinned, block_sizes=[2, 32]), "correctness", "output")


def test_host_descriptors_are_followed_on_calls_too_large_to_make(project):
    text = configured(DOUBLE)
    with project.bench(text) as bench:
        covered = bench.accepts(changed(text, "* 2", "+ x[rows, columns]")).covered
        assert {"offsets past 2^31", "caps on grids and blocks"} <= set(covered)
        stray = changed(text, STORE, f"        far = x[rows.index + 1, columns.index]\n{STORE[:-1]} + 0 * far\n")
        assert bench.rejects(stray, "correctness", "a load out of bounds").line == line_of(stray, "far =")


def test_a_tensor_that_is_not_aligned_gets_pointers(project):
    calls = "def run(x):\n    return double(x[:, :32]) + double(x[:, 1:33])\n\n\ndef get_inputs"
    with project.bench(changed(configured(DOUBLE), "def get_inputs", calls)) as bench:
        assert list(map(has_host_descriptors, bench.profile.launches)) == [True, False]


def test_a_block_too_long_for_a_descriptor_gets_pointers(project):
    wide = changed(DOUBLE, "32, 64", "32, 1024")
    with project.bench(wide) as bench:
        launches = [launch_of(bench, configured(wide, block_sizes=[4, block])) for block in (256, 512)]
    assert list(map(has_host_descriptors, launches)) == [True, False]


def test_the_interpreter_passes_over_fences_and_dependent_launches(project):
    body = "        out[rows, columns] = x[rows, columns]\n        out[rows, columns] = out[rows, columns] * 2\n"
    text = with_pin(changed(changed(DOUBLE, STORE, body), "    for rows", "    hl.pdl_wait()\n    for rows"))
    with project.bench(DOUBLE) as bench:
        code = launch_of(bench, text).helion.triton
        assert "gdc_wait()" in code and "fence.proxy.async" in code
        bench.accepts(text)
        bench.rejects(changed(text, "] * 2", "] * 3"), "correctness", "output")


def test_a_small_product_is_not_padded(project):
    text = changed(STATIC, "x[rows, columns] * 2", "hl.dot(x[rows, :], x[:, columns])")
    text = configured(changed(text, "32, 64", "32, 32"), block_sizes=[8, 16], indexing="pointer")
    with project.bench(text) as bench:
        (launch,) = bench.profile.launches
    assert "tl.dot(" in launch.helion.triton and "tl.join(" not in launch.helion.triton


@pytest.mark.parametrize("pipeline", ["barrier", "static", "dynamic", None])
def test_loops_that_depend_on_one_another_compile_and_need_a_gpu_to_run(project, pipeline):
    text = two_loops(pipeline)
    with project.bench(text) as bench:
        assert [each.binary.registers > 0 for each in bench.profile.launches] == [True]
        static, correctness, *_ = bench.judge(changed(text, "* 2", "* 2.0")).gates
    assert static.status == "passed" and correctness.status != "failed"
    assert "its programs wait for one another" in correctness.detail
