"""Kernels that are launched from other files, and under other names."""

import codecs
import dataclasses
import sys

import pytest

from kernelopt.agents.excerpt import excerpt
from kernelopt.agents.executor import candidate_from
from kernelopt.agents.plans import Plan
from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import CallProfile, Edit, Machine, Profile
from kernelopt.llm.records import Reply
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.search.proposer import Candidate, History
from kernelopt.settings import Settings
from kernelopt.source.project import Project, Symbol
from kernelopt.source.uses import launches_of
from kernelopt.targets.base import Request
from kernelopt.targets.elsewhere import no_kernel_message
from kernelopt.targets.load import load_target
from kernelopt.tuner.tuner import Tuner
from scripts import code
from sites import launch_record
from support import changed

KERNEL = """\
@jit
def _norm(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=0.0)
    tl.store(out_ptr + row * n_cols + cols, x / (1 + tl.sum(square(x))), mask=cols < n_cols)
"""
LAUNCHER = """\
def norm(x):
    out, (n_rows, n_cols) = torch.empty_like(x), x.shape
    block = 1 << (n_cols - 1).bit_length()  # die Größe
    k[(n_rows,)](x, out, n_cols, BLOCK=block)
    return out
"""
FILES = {
    "pkg/__init__.py": "",
    "pkg/maths.py": "import triton\n\n\n@triton.jit\ndef square(x):\n    return x * x\n",
    "pkg/kernels.py": f"from triton import jit, language as tl\n\nfrom .maths import square\n\n\n{KERNEL}",
    "pkg/ops.py": f"import torch\n\nfrom .kernels import _norm as k\n\n\n{LAUNCHER}",
    "load.py": "import torch\nfrom pkg.ops import norm as run\ndef get_inputs():\n    return [torch.randn(8, 50)]\n",
}
KERNELS, OPS = "project/pkg/kernels.py", "project/pkg/ops.py"
OTHER = "from pkg import kernels\n\n\ndef other(x):\n    kernels._norm[(1,)](x, x, 4, BLOCK=4)\n"


def package(project, **files):
    for name, content in (FILES | {f"pkg/{name}.py": text for name, text in files.items()}).items():
        project.write(name, content)
    request = Request(project.root / "pkg/kernels.py", workload=project.root / "load.py")
    return load_target(request, Settings(project.root))


def seen(target, overlay=None, kernel="_norm"):
    lines = target.project(overlay).module(OPS).lines
    line = next(number for number, each in enumerate(lines, 1) if "[(n_rows,)](" in each)
    return dataclasses.replace(launch_record(kernel, line, KERNELS, BLOCK=64, n_cols=50), caller=OPS)


@pytest.mark.parametrize(
    ("text", "certain"),
    [
        ("from .a import _k as k\nk[g]()", True),
        ("from . import a\na._k[g]()", True),
        ("import p.a\np.a._k[g]()", True),
        ("import p.a as m\nK = m._k\ndef f():\n    K[g]()", True),
        ("from p import exported\nexported[g]()", True),
        ("from .a import *\nALIAS[g]()", True),
        ("def f():\n    from p.a import _k\n    k = _k\n    k[g]()", True),
        ("import torch\nfrom .a import _k\ntorch.library.wrap_triton(_k)[g]()", True),
        ("from .a import _k, _other\ndef f(c):\n    k = _k if c else _other\n    k[g]()", False),
        ("from .a import _k\n_k.fn[g]()", False),
        ("from .a import _k\ndef f(_k):\n    _k[g]()", None),
        ("from elsewhere import _k\n_k[g]()", None),
        ("from .b import _k\n_k[g]()", None),
    ],
)
def test_the_names_under_which_a_kernel_is_launched(text, certain):
    files = {
        "__init__": "from .a import _k as exported",
        "a": "def _k(): ...\ndef _other(): ...\nALIAS = _k",
        "b": text,
    }
    project = Project({f"top/p/{name}.py": each.encode() for name, each in files.items()}, ["top"])
    kernel = Symbol("top/p/a.py", "_k")
    found = [place.launches_only(project, kernel) for place in launches_of(project, kernel)]
    assert found == ([] if certain is None else [certain])


def test_a_rewrite_is_written_to_both_files_as_each_was_saved_and_passes_the_gates(project):
    saved = ("# coding: latin-1\n" + FILES["pkg/ops.py"]).replace("\n", "\r\n").encode("latin-1")
    target = package(project, ops=saved, kernels=codecs.BOM_UTF8 + FILES["pkg/kernels.py"].encode(), more=OTHER)
    with Worker.local(sys.executable, target.blobs, Control()) as worker:
        profile = worker.run(TakeProfile(target.subject))
        timed = dataclasses.replace(profile, calls=(dataclasses.replace(profile.calls[0], time_ms=1.0),))
        candidates = Tuner(target, pytest.fail).step(History(timed)).candidates
        assert list(candidates[0].edit.files) == [OPS]
        edit = next(each.edit for each in candidates if each.changes[0] == "8 rows a program")
        verdict = Cascade(target, profile, worker, print, refuse_unverified=True).judge(edit)
    assert verdict.correct, verdict.obstacle
    kernels, ops = (target.blobs[edit.files[path]] for path in (KERNELS, OPS))
    assert kernels.startswith(codecs.BOM_UTF8) and b"ROWS: tl.constexpr = 1" in kernels
    assert ops.count(b"\n") == ops.count(b"\r\n") and "Größe".encode("latin-1") in ops
    assert b"-(-(n_rows) // (8 if tuned else 1))" in ops


def test_a_launch_that_may_be_of_another_kernel_gets_no_arguments(project):
    ops = changed(FILES["pkg/ops.py"], "    k[", "    chosen = k if n_rows > 1 else x.other\n    chosen[")
    target = package(project, ops=ops)
    profile = Profile(Machine("3", cpus=4, gpu="Fake"), (CallProfile("x", (seen(target),), time_ms=1.0),))
    with pytest.raises(KernelOptError, match="cannot tune"):
        Tuner(target, pytest.fail).step(History(profile))


def test_a_launchers_file_is_told_from_the_kernels(project):
    assert "but launches pkg/kernels.py::_norm: name" in no_kernel_message(package(project).snapshot, OPS)


def answered(target, reply, parent=None, kernel="_norm"):
    parent = parent or Candidate(Edit(), ())
    shown = excerpt(target, parent.edit.files, [seen(target, parent.edit.files, kernel)])
    plan = Plan("p", 1, -1, "title", "change", "reason", "algorithm")
    candidate = candidate_from(Reply("p", code(reply)), plan, parent, shown, target)
    return candidate, {path: target.blobs[name].decode() for path, name in candidate.edit.files.items()}


def test_a_model_sees_and_edits_both_files(project):
    target = package(project)
    shown = excerpt(target, {}, [seen(target)])
    assert shown.editable == {"_norm", "norm"} and "# In pkg/ops.py:\nimport torch" in shown.text
    kernel, launcher = (
        changed(KERNEL, "n_cols, BLOCK", "n_cols, ONE, BLOCK"),
        changed(LAUNCHER, "s, BL", "s, one(), BL"),
    )
    candidate, files = answered(target, f"import math\n{kernel}\ndef one():\n    return math.cos(0)\n{launcher}")
    assert candidate.fault is None and target.source_fault(candidate.edit) is None
    assert files[KERNELS] == changed(FILES["pkg/kernels.py"], KERNEL, kernel)
    assert files[OPS].endswith(f"as k\nimport math\n\n\ndef one():\n    return math.cos(0)\n\n\n{launcher}")


def test_a_kernel_that_the_project_also_launches_elsewhere_stays_and_a_new_one_is_imported(project):
    target = package(project, more=OTHER)
    kernel, launcher = (
        changed(KERNEL, "1 + tl.sum(square(x))", "tl.sum(square(x)) + 1"),
        changed(LAUNCHER, "k[", "_new["),
    )
    assert "_norm is used by other code too" in answered(target, kernel)[0].fault
    first, files = answered(target, changed(kernel, "_norm", "_new") + launcher)
    assert files[KERNELS] == f"{FILES['pkg/kernels.py']}\n\n{changed(kernel, '_norm', '_new')}"
    assert files[OPS] == f"import torch\n\nfrom .kernels import _norm as k\nfrom .kernels import _new\n\n\n{launcher}"
    with Worker.local(sys.executable, target.blobs, Control()) as worker:
        cascade = Cascade(target, worker.run(TakeProfile(target.subject)), worker, print, refuse_unverified=True)
        assert cascade.check(first.edit).obstacle is None
    assert answered(target, LAUNCHER, first, "_new")[1] == {}


def test_a_launcher_in_another_file_keeps_its_signature(project):
    candidate, _ = answered(package(project), changed(LAUNCHER, "norm(x)", "norm(x, y)"))
    assert candidate.fault == "norm(x) became norm(x, y)"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, ROWS: tl.constexpr = 1", None),
        ("x_ptr", "in_ptr", None),
        ("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, ROWS: tl.constexpr", "it does not pass ROWS"),
        ("x_ptr, out_ptr, n", "out_ptr, x_ptr, n", "what it passes for x_ptr would go to out_ptr"),
        ("BLOCK", "SIZE", "it passes BLOCK"),
        ("def _norm", "def _other", "_norm is gone, but pkg/more.py:5 still launches it"),
    ],
)
def test_a_kernels_parameters_must_fit_the_launches_that_stay(project, old, new, fault):
    target = package(project, more=OTHER)
    texts = {
        KERNELS: changed(FILES["pkg/kernels.py"], old, new),
        OPS: changed(FILES["pkg/ops.py"], "=block", "=+block"),
    }
    found = target.source_fault(Edit(target.overlay({}, texts)))
    assert found is None if fault is None else found.endswith(fault) and "pkg/more.py:5" in found
