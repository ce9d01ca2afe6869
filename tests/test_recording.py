"""What `kernelopt record` notes of a command, and that the command does not notice."""

import json
import os
import signal
import subprocess
import sys

import pytest

from kernelopt.recordings.shelf import Shelf, together
from library import write_library
from support import KERNELOPT, SCALE, changed, eventually, running

BARE = SCALE[: SCALE.index("\n\ndef get_inputs")]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch, project):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"), prepend=os.pathsep)


def record(project, script, *flags):
    project.write("script.py", f"import torch\n{script}")
    done = project.run("record", *flags, "--", sys.executable, "script.py")
    assert done.returncode == 0, done.stderr
    return done


def calls(project):
    return together(Shelf(project.root).read().values()).calls


def test_the_outermost_call_of_the_library_is_recorded_with_its_backward_pass(project):
    write_library(project)
    found = json.loads(project.run("record", "--format", "json", "--", sys.executable, "-m", "pytest", "tests").stdout)
    described = {"function": "decay", "path": "src/fade/ops.py", "shapes": [[6, 96], [6, 96]], "count": 3}
    described |= {"backward": True, "autocast": None, "added": False}
    assert found["kernels"] == [
        {"path": "src/fade/kernels.py", "name": name, "calls": [described]} for name in ("_backward", "_forward")
    ]
    (call,) = calls(project)
    assert (call.parameters, call.arguments[2]) == (("x", "log_decay", "scale="), 0.5)
    assert [tensor.requires_grad for tensor in call.tensors] == [True, False]
    assert ("decay", "Decay.apply", "launch_forward") in [use.launchers for use in call.kernels]
    assert str(project.root) not in next(project.root.glob(".kernelopt/recordings/*.json")).read_text()

    added = project.json("record", "--add-sizes", "6=4096,96=1024")["kernels"][0]["calls"][0]
    assert added == described | {"shapes": [[4096, 1024]] * 2, "added": True}
    assert "no recorded call has 7 among its sizes" in project.refusal("record", "--add-sizes", "7=9")
    assert project.json("record", "--clear")["kernels"] == []
    assert not list(project.root.glob(".kernelopt/recordings/values/*"))


def test_the_command_does_not_notice(project):
    project.write("k.py", BARE)
    project.write("src/sitecustomize.py", "import builtins\nbuiltins.customized = 'theirs ran'\n")
    script = """\
        import sys, torch
        from torch.utils._python_dispatch import TorchDispatchMode
        from k import scale
        class Listing(TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args=(), kwargs=None):
                print(func)
                return func(*args, **(kwargs or {}))
        torch.manual_seed(0)
        x = torch.randn(300)
        with Listing():
            y = scale(x, 2.0)
        print(customized, input(), float(y.sum()), float(torch.rand(())), x._version, sys.argv)
        sys.exit(5)
    """
    project.write("script.py", script)
    words = [sys.executable, "script.py", "--format", "-h"]
    alone = subprocess.run(words, cwd=project.root, input="typed\n", capture_output=True, text=True)
    watched = project.run("record", "--", *words, input="typed\n")
    assert (watched.returncode, watched.stdout) == (5, alone.stdout)
    assert "theirs ran typed" in alone.stdout
    assert "k.py::scale_kernel\n  1 x scale(float32[300])" in watched.stderr


def test_children_forks_threads_and_a_killed_process_all_count(project):
    project.write("k.py", BARE)
    script = """\
        import os, signal, subprocess, sys, threading, torch
        from k import scale
        subprocess.run([sys.executable, "-c", "import torch, k; k.scale(torch.ones(11), 1.0)"], check=True)
        for step in range(5):
            scale(torch.ones(12), 1 / (step + 1))
        thread = threading.Thread(target=scale, args=(torch.ones(13), 1.0))
        thread.start(), thread.join()
        if not os.fork():
            scale(torch.ones(12), 1.0), scale(torch.ones(14), 1.0), os._exit(0)
        os.wait()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    project.write("script.py", script)
    assert project.run("record", "--", sys.executable, "script.py").returncode == 128 + signal.SIGKILL
    assert {call.shapes[0][0]: call.count for call in calls(project)} == {11: 1, 12: 6, 13: 1, 14: 1}


def test_which_call_is_chosen(project):
    more = """
def checked(x):
    assert torch.equal(scale(x, 2.0), x * 2)

def in_place(x):
    scale_kernel[(1,)](x, x, x.numel(), 2.0, BLOCK=128)

def with_a_file(x, file):
    return scale(x, 3.0)

def labelled(x):
    return scale(x, 3.0), {"made by": range(3)}

def descend(p):
    return p - scale(p.grad, 0.1)

def fails(x):
    scale(x, 4.0)
    raise ValueError

def only_with_a_file(x, file):
    scale_kernel[(1,)](x, x, x.numel(), 2.0, BLOCK=128)

class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.inner = torch.nn.Parameter(torch.ones(25)), torch.nn.Identity()

    def forward(self, x):
        scale_kernel[(1,)](self.weight, x, 25, 2.0, BLOCK=128)
        return self.inner(x)

class Ops:
    @classmethod
    def scaled(cls, x):
        scale_kernel[(1,)](x, x, x.numel(), cls.factor, BLOCK=128)

class Doubling(Ops):
    factor = 2.0

class Outer(torch.nn.Module):
    def forward(self, x):
        return scale(x, 5.0)
"""
    project.write("k.py", BARE + more)
    script = """
import contextlib, sys, k
def users_own(x):
    return k.scale(x + 1, 6.0)
k.checked(torch.ones(21)), k.in_place(torch.ones(22)), k.with_a_file(torch.ones(23), sys.stdin)
with contextlib.suppress(ValueError):
    k.fails(torch.ones(24))
k.Layer()(torch.ones(25)), k.Outer()(torch.ones(26)), users_own(torch.ones(27))
k.only_with_a_file(torch.ones(28), sys.stdin), k.Doubling.scaled(torch.ones(20))
p = torch.ones(18, requires_grad=True)
p.grad = torch.ones(18)
k.descend(p), k.labelled(torch.ones(19))
with torch.autocast("cpu"), torch.no_grad():
    both = torch.ones(2, 29)
    k.scale(both[1], 1.0)
torch.compile(lambda x: x.sin() + 1, backend="eager", fullgraph=True)(both)
"""
    said = record(project, script).stderr
    chosen = {call.shapes[0][0]: call for call in calls(project)}
    assert {size: call.function for size, call in chosen.items()} == {
        **dict.fromkeys((18, 19, 21, 23, 24, 26, 27, 29), "scale"),
        **{20: "Doubling.scaled", 22: "in_place", 25: "Layer.forward"},
    }
    assert (chosen[29].autocast, chosen[29].grad, chosen[21].grad) == ("bfloat16", False, True)
    assert "only_with_a_file() cannot be called again: its argument `file` is or holds a TextIOWrapper" in said
    assert "warning" not in said


def test_a_forward_pass_keeps_every_shape_however_many_calls_come_first(project):
    project.write("k.py", BARE)
    script = """
import k
def forward(x):
    return [k.scale(x[:n], 2.0) for n in [20] * 12 + [*range(21, 40)]]
forward(torch.ones(50))
"""
    assert "warning" not in record(project, script).stderr
    assert {call.shapes[0][0]: call.count for call in calls(project)} == {20: 12} | dict.fromkeys(range(21, 40), 1)


def test_a_call_whose_values_were_never_read_gets_a_warning(project):
    project.write("k.py", BARE + "\ndef wrapped(x):\n    return scale(x, 2.0)\n")
    script = """
import k
def forward(x):
    return [k.wrapped(x) for _ in range(12)], k.scale(x[:7], 2.0)
forward(torch.ones(50))
"""
    assert "a call of scale() was left out" in record(project, script).stderr
    assert [call.function for call in calls(project)] == ["wrapped"]


def test_only_what_autograd_follows_in_place_is_copied_for_each_call(project):
    more = """
class Into(torch.autograd.Function):
    @staticmethod
    def forward(ctx, out, x, steps):
        scale_kernel[(1,)](x, out, x.numel(), 2.0, BLOCK=128)
        ctx.mark_dirty(out)
        steps += 1
        return out
"""
    project.write("k.py", BARE + more)
    record(project, "import k\nk.Into.apply(torch.ones(9), *(torch.ones(9, requires_grad=True) for _ in range(2)))")
    assert [tensor.dirtied for tensor in calls(project)[0].tensors] == [True, False, False]


def test_torch_compile_does_not_compile_the_recorder(project):
    project.write("k.py", BARE)
    script = """
import k
from torch._dynamo.utils import counters
between = torch.compiler.disable(k.scale)
torch.compile(lambda x: between(x.sin(), 2.0).cos(), backend="eager")(torch.ones(40))
print(counters["stats"]["unique_graphs"], counters["frames"]["total"])
"""
    done = record(project, script)
    alone = subprocess.run([sys.executable, "script.py"], cwd=project.root, capture_output=True, text=True, check=True)
    assert done.stdout == alone.stdout and "warning" not in done.stderr
    assert [call.shapes for call in calls(project)] == [[[40]]]


def test_the_size_limit_and_recording_again(project):
    project.write("k.py", BARE)
    script = "from k import scale\nscale(torch.ones(200), 1.0)\nscale(torch.arange(5000.0), 1.0)\n"
    assert "at their size limit" in record(project, script, "--size-limit", "0.01").stderr
    assert [call.shapes for call in calls(project)] == [[[200]]]
    assert "nothing was recorded" in record(project, "").stderr
    assert [call.shapes for call in calls(project)] == [[[200]]]
    record(project, "from k import scale\nscale(torch.ones(100), 1.0)\n")
    assert [call.shapes for call in calls(project)] == [[[100]]]
    assert len(list(project.root.glob(".kernelopt/recordings/values/*"))) == 1

    file = next(project.root.glob(".kernelopt/recordings/*.json"))
    stored = json.loads(file.read_text())
    project.write("k.py", changed(BARE, "def scale(", "def renamed("))
    assert "scale() of k.py, which no longer exists: record them again" in project.refusal("profile", "k.py")
    project.write("k.py", BARE + "import os\nfrom os import system\n")
    for name in ("os.system", "system", "scale.__globals__"):
        file.write_text(json.dumps(stored | {"calls": [stored["calls"][0] | {"function": name}]}))
        assert f"the recording names {name}, which k.py does not define" in project.refusal("profile", "k.py")
    file.write_text(json.dumps(stored | {"format": 2}))
    assert "written by a newer KernelOPT" in project.refusal("profile", "k.py")
    file.write_text("{")
    assert "is damaged" in project.refusal("profile", "k.py")
    assert project.json("record", "--clear")["kernels"] == []


def test_bad_commands_and_flags(project):
    assert "cannot run no-such-program" in project.refusal("record", "--", "no-such-program")
    assert "takes a command after --" in project.refusal("record", "--")
    assert "OLD=NEW" in project.refusal("record", "--add-sizes", "8=x")
    assert "positive number of MB" in project.refusal("record", "--size-limit", "0", "--", "true")
    project.write("k.py", BARE)
    assert "kernelopt record -- pytest" in project.refusal("optimize", "k.py")


@pytest.mark.parametrize(("send", "number", "status"), [(os.killpg, signal.SIGINT, 9), (os.kill, signal.SIGTERM, 143)])
def test_a_signal_is_the_commands_to_answer(project, send, number, status):
    script = "import signal, sys, time\nsignal.signal(2, lambda *_: sys.exit(9))\nup = open('up', 'w')\ntime.sleep(60)"
    words = [*KERNELOPT, "record", "--", sys.executable, "-c", script]
    with running(words, cwd=project.root, start_new_session=True) as process:
        eventually((project.root / "up").exists)
        send(process.pid, number)
        assert process.wait(30) == status


IN_ANOTHER_THREAD = """
import _thread, queue

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return scale(x, 2.0)

    @staticmethod
    def backward(ctx, dy):
        return scale(dy.contiguous(), 2.0)

def backward(y):  # as on a GPU: in a thread that Python has not started, while the caller waits
    done = queue.SimpleQueue()
    _thread.start_new_thread(lambda: done.put(y.sum().backward()), ())
    done.get(timeout=60)

def step(x):
    backward(y := Scale.apply(x))
    return y
"""


def test_a_backward_pass_in_autograds_own_thread(project):
    project.write("k.py", BARE + IN_ANOTHER_THREAD)
    script = """
import k
from torch.utils.checkpoint import checkpoint
k.step(torch.ones(31, requires_grad=True))
k.backward(checkpoint(k.Scale.apply, torch.ones(32, requires_grad=True), use_reentrant=True))
"""
    record(project, script)
    assert {call.function for call in calls(project)} == {"Scale.apply"}
    found = {(call.shapes[0][0], call.grad, call.backward) for call in calls(project)}
    assert found == {(31, True, True), (32, False, False), (32, True, True)}


def test_a_backward_pass_of_a_function_that_cannot_be_called_again(project):
    more = """
class Hooked(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, hook: x + 1)
    backward = staticmethod(lambda ctx, dy: (scale(dy.contiguous(), 1.0), None))
"""
    project.write("k.py", BARE + IN_ANOTHER_THREAD + more)
    record(project, "import k\nk.backward(k.Hooked.apply(torch.ones(33, requires_grad=True), lambda: None))")
    assert [(call.function, call.shapes) for call in calls(project)] == [("scale", [[33]])]


def test_what_a_checkpoint_computes_again_is_no_part_of_another_calls_backward_pass(project):
    more = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    backward = staticmethod(lambda ctx, dy: 2 * dy * ctx.saved_tensors[0])
"""
    project.write("k.py", BARE + more)
    script = """
import k
from torch.utils.checkpoint import checkpoint
block = lambda x: k.Square.apply(x + k.scale(x.detach(), 2.0))
checkpoint(block, torch.ones(34, requires_grad=True), use_reentrant=False).sum().backward()
"""
    record(project, script)
    assert [(call.function, call.count) for call in calls(project)] == [("scale", 2)]


def test_an_autotuners_trials_are_not_watched(project):
    tuned = """
import sys

def bench(call, **_):
    call()
    print("watched" if sys.getprofile() else "alone")
    return [1.0] * 3

configs = [triton.Config({}, num_warps=warps) for warps in (2, 4)]
scale_kernel = triton.autotune(configs, key=[], do_bench=bench)(scale_kernel)
"""
    project.write("k.py", BARE + tuned)
    assert record(project, "import k\nk.scale(torch.ones(9), 1.0)").stdout.split() == ["alone"] * 2
    assert [(call.function, call.count) for call in calls(project)] == [("scale", 1)]
