"""Recorded calls as the workload of real code: autograd, ops, objects, kept binaries and descriptors."""

import codecs
import contextlib
import os
import subprocess
import sys

import pytest

import library
from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.system.editing import write_all
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from support import IMPORTS, SCALE, Bench, changed

KERNEL = SCALE[: SCALE.index("def scale(")]
BARE = SCALE[: SCALE.index("\n\ndef get_inputs")]


def record(project, *words, gpu=False):
    path = os.pathsep.join(filter(None, [str(project.root / "src"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | ({} if gpu else {"TRITON_INTERPRET": "1"})
    done = project.run("record", *words, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def record_script(project, script):
    project.write("script.py", f"import torch\n{script}")
    record(project, "--", sys.executable, "script.py")


class FileBench(Bench):
    def judge(self, files):
        edit = Edit(self.target.blobs.add_files({f"project/{name}": text.encode() for name, text in files.items()}))
        return Cascade(self.target, self.profile, self.worker, lambda _: None).judge(edit)


@contextlib.contextmanager
def bench(project, name, **settings):
    target = load_target(Request(project.root / name), Settings(project.root, **settings))
    with Worker.local(sys.executable, target.blobs, Control()) as worker:
        yield FileBench(target, worker, worker.run(TakeProfile(target.subject)))


def test_a_package_needs_nothing_more_and_its_backward_pass_is_judged_like_the_rest(project):
    library.write_library(project)
    record(project, "--", sys.executable, "-m", "pytest", "-q", "tests")
    kernels, ops = "src/fade/kernels.py", "src/fade/ops.py"
    project.write(
        kernels, text := changed(library.KERNELS, "    mask = offsets < n\n    y", "    mask = n > offsets\n    y")
    )
    with bench(project, kernels) as on:
        assert [launch.kernel for launch in on.profile.launches] == ["_forward", "_backward"]
        assert "caps on grids and blocks" in on.accepts({kernels: changed(text, "n > offsets", "offsets < n")}).covered
        on.rejects(
            {kernels: changed(text, "* scale\n    tl.store(dx", "\n    tl.store(dx")}, "correctness", "gradients[0]"
        )
        helpers = changed(library.HELPERS, "tl.exp(g)", "tl.exp2(g)")
        on.rejects({"src/fade/helpers.py": helpers}, "correctness", "output")
        unwritten = changed(text, "dx, mask=mask)", "dx, mask=mask & (offsets > 0))")
        assert on.rejects({kernels: unwritten}, "correctness", "gradients[0]").actual == "nan"
        in_torch = changed(library.OPS, "return dx, None", "return dy * ctx.saved_tensors[0].exp() * ctx.scale, None")
        on.rejects({ops: in_torch}, "static", "hands work to torch")


def test_calls_are_weighed_and_the_lightest_left_out(project):
    project.write("k.py", BARE)
    project.write("api.py", "from k import scale as inner\n\ndef doubled(x):\n    return inner(x, 2.0)\n")
    record_script(project, "import api\nfor n in [300] * 3 + [500, 20]:\n    api.doubled(torch.randn(n))")
    record(project, "--add-sizes", "500=100000000")
    calls = project.json("profile", "k.py", "--max-calls", "3")["calls"]
    weights = {"float32[100000000]": 0.6, "float32[300]": 1.8, "float32[500]": 0.6}
    assert {call["inputs"]: call["weight"] for call in calls} == weights

    subprocess.run(
        "git init -q && git add . && git -c user.name=n -c user.email=n@n commit -qm .",
        shell=True,
        cwd=project.root,
        check=True,
    )
    project.write("k.py", changed(BARE, "x * factor", "x * 2.0 + (offsets == 3)"))
    verdict = project.json(
        "verify", "--against", "HEAD", "k.py", "--max-calls", "1", "--assume", "len(x) > 3", status=1
    )
    assert verdict["gates"][1]["counterexample"]["element"] == "output[3]"
    assert "--max-calls 1" in verdict["repeat"]


def test_a_launcher_sees_its_indices_beside_tensors_too_large_to_fill(project):
    text = changed(BARE, "(x, factor):", "(x, factor, lengths):")
    project.write("k.py", changed(text, "n = x.numel()", "n = x.numel() + int(lengths[0]) - 1234567"))
    record_script(project, "import k\nk.scale(torch.randn(300), 2.0, torch.tensor([1234567]))")
    record(project, "--add-sizes", "300=100000000")
    with bench(project, "k.py") as on:
        assert [launch.arguments["n"] for launch in on.profile.launches] == [100000000, 300]


OPS = """
@torch.library.custom_op("fade::scale", mutates_args=())
def scale(x: torch.Tensor, factor: float) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    scale_kernel[(triton.cdiv(n, 128),)](x, out, n, factor, BLOCK=128)
    return out


scale.register_autograd(
    lambda ctx, dy: (scale(dy.contiguous(), ctx.factor), None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
)
LIBRARY = torch.library.Library("fade", "FRAGMENT")
LIBRARY.define("unused(Tensor x) -> Tensor")
"""


def test_a_torch_library_op(project):
    project.write("k.py", text := KERNEL + OPS)
    record_script(project, "import k\ntorch.ops.fade.scale(torch.randn(320, requires_grad=True), 0.5).sum().backward()")
    with bench(project, "k.py") as on:
        assert len(on.profile.launches) == 2
        on.accepts({"k.py": changed(text, "x * factor", "x * (factor / 3) * 3")})
        unwritten = changed(text, "factor, mask=mask)", "factor, mask=mask & (offsets > 0))")
        assert on.rejects({"k.py": unwritten}, "correctness", "output[0]").actual == "nan"
    assert project.json("optimize", "k.py")["outcome"] == "unmeasured"


STEP = """
@torch.no_grad()
def step(p, factor):
    p.add_(1)
    scale_kernel[(triton.cdiv(p.numel(), 128),)](p, p, p.numel(), factor, BLOCK=128)
"""


@pytest.mark.parametrize("given", ["p", "p + 1"])
def test_what_is_written_to_a_tensor_that_needs_gradients_is_compared(project, given):
    project.write("k.py", text := KERNEL + STEP)
    record_script(project, f"import k\np = torch.nn.Parameter(torch.randn(320))\nk.step({given}, 0.5)")
    with bench(project, "k.py") as on:
        on.accepts({"k.py": changed(text, "x * factor", "x * (factor / 3) * 3")})
        on.rejects({"k.py": changed(text, "x * factor", "x * factor * 1.01")}, "correctness", "inputs[0]")


SAVING = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        slope, n = torch.empty_like(x), x.numel()
        scale_kernel[(triton.cdiv(n, 128),)](x, slope, n, 2.0, BLOCK=128)
        ctx.save_for_backward(slope)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0]
"""


def test_a_backward_pass_without_kernels_shows_what_they_saved(project):
    project.write("k.py", text := KERNEL + SAVING)
    script = "import k\ny = k.Square.apply(torch.randn(320, requires_grad=True))\n"
    record_script(project, script + "y.sum().backward()")
    with bench(project, "k.py") as on:
        on.rejects({"k.py": changed(text, "x * factor", "x + factor")}, "correctness", "gradients[0]")
    record_script(project, script)
    with bench(project, "k.py") as on:
        whole = on.judge({"k.py": changed(text, "x * factor", "factor * x")}).gates[2]
        assert "gradients are compared only where a backward pass was recorded" in whole.detail


OBJECTS = """
import dataclasses, enum, typing

class Sign(enum.Enum):
    PLUS, MINUS = 1, -1

@dataclasses.dataclass(frozen=True)
class Options:
    sign: Sign
    kind: tl.dtype
    device: torch.device

class Pair(typing.NamedTuple):
    first: torch.Tensor
    second: torch.Tensor

UNSET = object()

class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.factor = torch.nn.LeakyReLU(0.5), 3.0
        self.register_buffer("shift", torch.ones(()))

    def forward(self, pair, options, unset=UNSET, *, then=None, **more):
        first, second = pair.first, pair.second
        assert second.data_ptr() - first.data_ptr() == first.nbytes and options.kind is tl.float32
        assert unset is UNSET and then is halved and more == {"note": "kept"} and torch.is_autocast_enabled("cpu")
        out, n = torch.empty(first.shape, device=options.device), first.numel()
        scale_kernel[(triton.cdiv(n, 128),)](second, out, n, self.factor * options.sign.value, BLOCK=128)
        return then(self.act(out) + self.shift)

def halved(x):
    return x / 2
"""


def test_objects_aliasing_and_autocast_come_back(project):
    project.write("k.py", text := KERNEL + OBJECTS)
    script = """from k import *
with torch.autocast("cpu"):
    Layer()(Pair(*torch.randn(2, 300)), Options(Sign.MINUS, tl.float32, torch.device("cpu")), then=halved, note="kept")
"""
    record_script(project, script)
    with bench(project, "k.py") as on:
        assert on.profile.launches[0].arguments["factor"] == -3.0
        found = on.rejects({"k.py": changed(text, "cdiv(n, 128),", "cdiv(300, 128),")}, "correctness", "")
        assert found.variation.startswith("300→")


KEPT = """
BINARIES = {}

def scale(x, factor):
    out, n = torch.empty_like(x), x.numel()
    key, grid = (x.dtype, n % 16, n == 1, x.data_ptr() % 16), (triton.cdiv(n, 128), 1, 1)
    if key in BINARIES:
        BINARIES[key][grid](x, out, n, factor, 128)
    else:
        BINARIES[key] = scale_kernel[grid](x, out, n, factor, BLOCK=128)
    return out

def get_inputs():
    return [torch.randn(4096), 0.5]
"""


@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_launcher_that_keeps_its_binary(project, where):
    with project.bench(text := KERNEL + KEPT) as on:
        on.accepts(changed(text, "BLOCK=128)", "BLOCK=128, num_warps=1)"))
        on.rejects(changed(text, "BLOCK=128)", "BLOCK=64)"), "correctness", "")
        on.rejects(changed(text, "n, factor, 128)", "n - 1, factor, 128)"), "correctness", "output[4095]")


DESCRIPTORS = (
    IMPORTS
    + """from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def double_kernel(source, target, ROWS: tl.constexpr):
    place = [tl.program_id(0) * ROWS, tl.program_id(1) * 32]
    target.store(place, source.load(place) * 2)

def double(x):
    out = torch.empty_like(x)
    source, target = (TensorDescriptor.from_tensor(each, [8, 32]) for each in (x, out))
    double_kernel[(triton.cdiv(x.shape[0], 8), triton.cdiv(x.shape[1], 32))](source, target, ROWS=8)
    return out
"""
)


def test_tensor_descriptors(project):
    project.write("k.py", DESCRIPTORS)
    record_script(project, "import k\nk.double(torch.randn(16, 64))")
    with bench(project, "k.py") as on:
        assert on.profile.launches[0].itemsizes == {"source": 4, "target": 4}
        on.accepts({"k.py": changed(DESCRIPTORS, "source.load(place) * 2", "source.load(place) / 3 * 6")})
        on.rejects({"k.py": changed(DESCRIPTORS, "triton.cdiv(x.shape[0], 8)", "x.shape[0] // 8")}, "correctness", "")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('n')\np.parse_args()",
            "exits while it is imported",
        ),
        ("scale(torch.ones(4), 1.0)", "is launched while the file is imported"),
    ],
)
def test_a_file_that_does_its_work_when_imported(project, code, message):
    project.write("k.py", text := f"{SCALE}\n{code}\n")
    refusal = project.refusal("profile", "k.py")
    assert f"k.py:{text.count(chr(10))}" in refusal and message in refusal


@pytest.mark.gpu
def test_recording_and_optimizing_on_a_gpu(project):
    library.write_library(project)
    record(project, "--add-sizes", "6=16384,96=1024", "--", sys.executable, "-m", "pytest", "-q", "tests", gpu=True)
    assert [kernel["name"] for kernel in project.json("record")["kernels"]] == ["_backward", "_forward"]
    result = project.json("optimize", "src/fade/kernels.py")
    assert result["outcome"] == "optimized" and "and backward" in result["gates"][2]["detail"]


def test_an_edit_of_files_as_people_save_them(project):
    """The launcher's file has a coding line, tabs, CRLF and no last newline, and lies in a folder with a link to it."""
    library.write_library(project)
    ops, kernels = project.root / "src/fade/ops.py", project.root / "src/fade/kernels.py"
    saved = ("# coding: cp1252\n# Größe\n" + library.OPS.replace("    ", "\t").rstrip()).replace("\n", "\r\n")
    ops.write_bytes(saved := saved.encode("cp1252"))
    kernels.write_bytes(codecs.BOM_UTF8 + library.KERNELS.encode())
    (project.root / "src").rename(project.root / "mes sources é")
    (project.root / "src").symlink_to("mes sources é")
    record(project, "--", sys.executable, "-m", "pytest", "-q", "tests")
    found = project.json("optimize", "src/fade/kernels.py::_forward", "--output", "new.py")
    edited = saved.replace(b"128),)](x,", b"2048),)](x,").replace(b"n, scale, BLOCK=128", b"n, scale, BLOCK=2048")
    assert (project.root / "new.ops.py").read_bytes() == edited != saved == ops.read_bytes()
    assert (project.root / "new.py").read_bytes() == kernels.read_bytes()
    ops.chmod(0o444)
    assert "ops.py: it is read-only" in project.refusal("resume", found["run"], "--apply", "--accept-unmeasured")
    ops.chmod(0o644)
    assert (
        "Applied to mes sources é/fade/ops.py"
        in project.run("resume", found["run"], "--apply", "--accept-unmeasured").stdout
    )
    assert ops.read_bytes() == edited


def test_a_module_that_is_a_link(project):
    library.write_library(project)
    link, real = project.root / "src/fade/kernels.py", project.write("vendor/shared.py", library.KERNELS)
    link.unlink()
    link.symlink_to("../../vendor/shared.py")
    record_script(project, "import fade\nfade.decay(torch.randn(3, 40), -torch.rand(3, 40))")
    for named in (link, real):
        unsaved = {real: (text := changed(library.KERNELS, "offsets < n", "n > offsets")).encode()}
        target = load_target(Request(named, unsaved=unsaved), Settings(project.root))
        assert (target.subject.path, target.module.text) == ("project/src/fade/kernels.py", text)
    project.write("new.py", changed(library.KERNELS, "* scale\n    if", "\n    y += 1\n    if"))
    verdict = project.json("verify", "vendor/shared.py", "new.py", status=1)
    assert verdict["gates"][1]["counterexample"]["element"] == "output[0, 0]"


def test_a_name_that_is_not_text_gets_a_label_that_is(project):
    target = load_target(Request(project.write(os.fsdecode(b"k\xe9.py"), SCALE)), Settings(project.root))
    assert target.label == "k\ufffd.py"


def test_several_files_are_written_all_or_none(project):
    first, second = project.write("a.py", "a"), project.write("b.py", "b")
    second.chmod(0o444)
    with pytest.raises(KernelOptError, match="read-only"):
        write_all({first: b"new", second: b"new"})
    assert first.read_text() == "a" and len(list(project.root.iterdir())) == 3
