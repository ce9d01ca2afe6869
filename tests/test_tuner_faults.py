"""A fault in the tuner costs one rewrite or one point, and a line that says so."""

import dataclasses

import pytest

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import CallProfile, Machine, Profile
from kernelopt.search.proposer import History
from kernelopt.source.module import Module, Splice
from kernelopt.tuner import render, space
from kernelopt.tuner.rewrites import pipelined, rows
from kernelopt.tuner.tuner import Tuner
from sites import launch_record
from support import SCALE, changed, example


def first_step(project, text, kernel, warnings, **seen):
    target = project.target(text)
    line = next(number for number, each in enumerate(target.module.lines, 1) if f"{kernel}[" in each)
    call = CallProfile("x", (launch_record(kernel, line, target.subject.path, **seen),), time_ms=1.0)
    return Tuner(target, warnings.append).step(History(Profile(Machine("3", cpus=4, gpu="Fake"), (call,)))).candidates


def broken(*_):
    raise IndexError("two\nlines")


@pytest.mark.parametrize(("group", "rewrite"), [("LAYOUTS", rows.REWRITE), ("REFINEMENTS", pipelined.READING)])
def test_a_rewrite_that_raises_is_dropped(project, monkeypatch, group, rewrite):
    monkeypatch.setattr(space, group, (dataclasses.replace(rewrite, choices=broken),))
    warnings = []
    assert first_step(project, example("rms_norm"), "rms_norm_kernel", warnings, BLOCK=128, n_cols=128)
    (warning,) = warnings
    assert f"'{rewrite.name}' of rms_norm_kernel" in warning and warning.endswith("(IndexError: two lines)")


def test_a_point_whose_text_does_not_parse_is_dropped(project, monkeypatch):
    edit_launch, warnings = render.edit_launch, []

    def garbling(site, change, tiles):
        return [Splice(0, 0, "(")] if "num_warps" in change.values else edit_launch(site, change, tiles)

    monkeypatch.setattr(render, "edit_launch", garbling)
    candidates = first_step(project, SCALE, "scale_kernel", warnings, BLOCK=128)
    assert {candidate.state["point"]["num_warps"] for candidate in candidates} == {4}
    assert len(warnings) == 1 and "syntax error" in warnings[0]


def test_a_kernel_with_no_point_left_is_explained_and_not_kept(project, monkeypatch):
    monkeypatch.setattr(render, "edit_launch", broken)
    with pytest.raises(KernelOptError, match="failed on every edit"):
        first_step(project, SCALE, "scale_kernel", [], BLOCK=128)


def test_a_kernel_with_nothing_to_set_is_explained_with_no_gpu_too(project):
    target = project.target(changed(SCALE, "    scale_kernel[", "    (lambda: scale_kernel)()[") + "\nrun = scale\n")
    line = next(number for number, each in enumerate(target.module.lines, 1) if "the launch" in each)
    call = CallProfile("x", (launch_record("scale_kernel", line, target.subject.path, BLOCK=128),))
    with pytest.raises(KernelOptError, match="must not second-guess"):
        Tuner(target, pytest.fail).step(History(Profile(Machine("3", cpus=4), (call,))))


@pytest.mark.parametrize(
    "signature",
    ["(a, b=(1))", "(a, b: (int))", "(a, b=((1)),) -> (None)", "(\n    a,\n    b=(\n        1  # one)\n    ),  # :\n)"],
)
def test_a_new_parameter_goes_after_a_default_in_brackets(signature):
    module = Module(f"def k{signature}:\n    pass\n")
    (function,) = module.edited([module.append_parameters(module.tree.body[0], ["c=2"])]).tree.body
    assert [argument.arg for argument in function.args.args] == ["a", "b", "c"]
