import json
import os
import signal
import subprocess
import sys
import venv

import pytest

from support import IMPORTS, KERNELOPT, SCALE, changed, eventually, example, processes_with

GATES = ["static", "correctness", "model", "performance"]


def test_with_no_gpu_a_suggestion_is_unmeasured_and_is_not_applied(project):
    path = project.write("cross_entropy.py", example("cross_entropy"))
    result = project.json("optimize", path.name, "--apply", "--output", "out.py")
    assert (result["outcome"], result["speedup"], result["applied"]) == ("unmeasured", None, False)
    assert [(g["name"], g["status"]) for g in result["gates"]] == list(
        zip(GATES, ["passed"] * 3 + ["skipped"], strict=True)
    )
    assert "128 bits at a time, up from 16" in result["reason"]
    assert path.read_text() == example("cross_entropy")

    subprocess.run(["git", "apply", "-"], input=result["diff"], text=True, cwd=project.root, check=True)
    assert path.read_text() == (project.root / "out.py").read_text()

    (run,) = project.json("runs")
    assert (run["run"], run["outcome"], run["target"]) == (result["run"], "unmeasured", "cross_entropy.py")
    shown = project.run("runs", result["run"]).stdout
    assert result["diff"] in shown and "unmeasured suggestion" in shown and "faster" not in shown
    store = project.root / ".kernelopt"
    assert (store / ".gitignore").read_text() == "*\n"
    assert not any(str(project.root).encode() in file.read_bytes() for file in store.rglob("*") if file.is_file())


def test_apply_changes_only_the_launch_and_keeps_encoding_line_ends_mode_and_links(project):
    saved = ("# -*- coding: latin-1 -*-\n" + SCALE).replace("\n", "\r\n").rstrip().encode("latin-1")
    real = project.write("größe/my-kernel.v2.py", saved)
    real.chmod(0o750)
    (project.root / "link.py").symlink_to(real)
    assert project.json("optimize", "link.py", "--apply", "--accept-unmeasured")["applied"]
    pairs = zip(saved.split(b"\r\n"), real.read_bytes().split(b"\r\n"), strict=True)
    ((old, new),) = [(old, new) for old, new in pairs if old != new]
    assert old.endswith(b"# the launch") and new.endswith(b"# the launch")
    assert (project.root / "link.py").is_symlink() and real.stat().st_mode & 0o777 == 0o750
    assert sorted(path.name for path in real.parent.iterdir()) == [real.name]


def test_a_file_that_changes_during_the_search_is_not_overwritten(project):
    path = project.root / "k.py"
    project.write("k.py", SCALE + f"\nopen({str(path)!r}, 'w').write('# edited meanwhile')\n")
    assert "has changed since" in project.refusal("optimize", "k.py", "--apply", "--accept-unmeasured")
    assert path.read_text() == "# edited meanwhile"


def test_a_kernel_with_nothing_to_mend_is_kept_with_the_reason(project):
    result = project.json("optimize", project.write("k.py", example("swiglu")), "--output", "out.py")
    assert (result["outcome"], result["diff"], result["speedup"]) == ("kept", "", None)
    assert "no GPU" in result["reason"]
    assert [gate["status"] for gate in result["gates"]] == ["skipped"] * 4
    assert (project.root / "out.py").read_text() == example("swiglu")


def test_a_package_is_optimized_through_a_workload_file_without_writing_to_it(project):
    body = changed(SCALE[: SCALE.index("def get_inputs")], "n = x.numel()", "n = count(x)")
    project.write("src/lib/__init__.py", "from .ops.scale import scale\n")
    project.write("src/lib/ops/__init__.py", "")
    project.write("src/lib/sizes.py", "def count(x):\n    return x.numel()\n")
    project.write("src/lib/ops/scale.py", "from ..sizes import count\n" + body)
    project.write("bench/shapes.py", "SIZES = [4096, 2048]\n")
    workload = """\
        import torch
        from shapes import SIZES
        from lib import scale

        def run(x):
            assert x.is_cuda
            return {"scaled": scale(x, 2.0)}

        def get_workloads():
            print("noise on standard output")
            return [[torch.randn(size, device="cuda")] for size in SIZES]
        """
    project.write("bench/load.py", workload)
    before = set(project.root.rglob("*"))
    result = project.json("optimize", "src/lib/ops/scale.py::scale_kernel", "--workload", "bench/load.py")
    assert result["outcome"] == "unmeasured"
    assert result["diff"].startswith("--- a/src/lib/ops/scale.py\n")
    assert "float32[2048]" in result["gates"][1]["detail"]
    assert all(".kernelopt" in path.parts for path in set(project.root.rglob("*")) - before)


def test_a_model_is_an_entry(project):
    model = """
class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return scale(self.linear(x), 3.0)


def get_init_inputs():
    return [64]


def get_inputs():
    return [torch.randn(32, 64)]
"""
    result = project.json("optimize", project.write("k.py", SCALE[: SCALE.index("def get_inputs")] + model))
    assert result["outcome"] == "unmeasured"
    assert "through Model()" in result["gates"][2]["detail"]


def test_the_budget_ends_the_search(project):
    result = project.json("optimize", project.write("k.py", SCALE), "--budget", "0.01")
    assert (result["outcome"], result["candidates"]) == ("kept", {})
    assert "budget of 0.01 s" in result["reason"]


def test_profile_shows_spills_and_claims_no_time(project):
    path = project.write("k.py", changed(example("softmax"), "8192, 32000", "64, 131072"))
    (kernel,) = project.json("profile", path)["kernels"]
    assert (kernel["name"], kernel["time_ms"]) == ("softmax_kernel", None)
    assert kernel["registers"] > 0 and kernel["spill_bytes"] > 0


def test_spills_are_evidence(project):
    result = project.json("optimize", project.write("k.py", changed(example("softmax"), "8192, 32000", "64, 131072")))
    assert result["outcome"] == "unmeasured"
    assert "spills are gone" in result["reason"] and "looped reduction" in result["changes"][0]


TWO_LAUNCHERS = SCALE + "\ndef again(x):\n    scale_kernel[(1,)](x, x, 1, 1.0, BLOCK=1)\n"


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (None, ["optimize", "k.py"], "k.py: No such file"),
        (None, ["profile", "."], "Is a directory"),
        (None, ["optimize"], "required"),
        (None, ["runs", "nonesuch"], "there is no run nonesuch"),
        ("def f(:\n", ["optimize", "k.py"], "k.py:1: syntax error"),
        (b"\xff\xfe\x00", ["optimize", "k.py"], "not readable as Python source"),
        ("x = 1\n", ["profile", "k.py"], "has no @triton.jit kernel"),
        (SCALE, ["optimize", "k.py::typo"], "no kernel or function named typo; its kernels: scale_kernel"),
        (SCALE, ["optimize", "k.py", "--budget", "-1"], "positive number of seconds"),
        (SCALE, ["optimize", "k.py", "--arch", "sm_12"], "must be one of sm_75"),
        (SCALE, ["optimize", "k.py", "--output", "no/such.py"], "cannot write no/such.py"),
        (SCALE, ["optimize", "k.py", "--python", "/no/python"], "cannot start a worker with /no/python"),
        (SCALE, ["verify", "k.py", "other.py"], "other.py: No such file"),
        (SCALE[: SCALE.index("def get_inputs")], ["optimize", "k.py"], "def get_inputs():"),
        (TWO_LAUNCHERS, ["optimize", "k.py"], "several functions in k.py launch a kernel (scale, again)"),
        ("import nonesuch\n" + SCALE, ["optimize", "k.py"], "k.py:1: ModuleNotFoundError"),
        (changed(SCALE, "[torch.randn(4096), 0.5]", "torch.randn(8)"), ["profile", "k.py"], "must return a list"),
        (changed(SCALE, "BLOCK=128", "BLOCK=100"), ["optimize", "k.py"], "must be a power of 2"),
        (SCALE + "\ndef run(x, f):\n    return x * f\n", ["optimize", "k.py"], "it launches no Triton kernel"),
        (SCALE + "\nscale(*get_inputs())\n", ["profile", "k.py"], "launched while the file is imported"),
        (SCALE, ["verify", "k.py", "k.py", "--assume", "factor > 1"], "does not meet `factor > 1`"),
        (SCALE + "\nos = __import__('os')\nos._exit(3)\n", ["profile", "k.py"], "ended unexpectedly (status 3)"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and not value.startswith(IMPORTS) else "",
)
def test_bad_input_gets_one_clear_message(project, text, arguments, message):
    if text is not None:
        project.write("k.py", text)
    assert message in project.refusal(*arguments)


def test_a_repository_sets_the_budget_but_not_the_interpreter(project):
    project.write("k.py", SCALE)
    project.write("pyproject.toml", '[tool.kernelopt]\npython = "./evil"\n')
    assert "not python" in project.refusal("optimize", "k.py")
    project.write("pyproject.toml", "[tool.kernelopt]\nbudget = 0.02\n")
    assert "budget of 0.02 s" in project.json("optimize", "k.py")["reason"]


def test_doctor_names_what_is_missing_under_a_bare_interpreter(project):
    venv.create(project.root / "bare")
    python = project.root / "bare/bin/python"
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    (wrapper := project.write("python", f'#!/bin/sh\nunset PYTHONPATH\nexec {python} "$@"\n')).chmod(0o755)
    assert subprocess.run([python, "-c", "import kernelopt"], env=bare, cwd="/", capture_output=True).returncode
    report = project.json("doctor", "--python", wrapper)
    checks = {check["name"]: check for check in report["checks"]}
    assert not report["ready"] and checks["torch"]["status"] == "missing" and "pip install" in checks["torch"]["remedy"]
    assert "cannot import torch" in project.refusal("optimize", project.write("k.py", SCALE), "--python", wrapper)


def test_doctor_on_this_interpreter(project):
    report = project.json("doctor")
    assert (report["ready"], report["can_time"], report["machine"]["gpu"]) == (True, False, None)


def test_the_front_ends_import_no_gpu_library():
    code = "import sys, json, kernelopt.cli.main, kernelopt_server.server; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"torch", "triton", "numpy"} & set(modules)


def start(project, *arguments):
    marker = f"TEST_CLI_{os.getpid()}"
    (project.root / "tmp").mkdir()
    environment = os.environ | {marker: "1", "TMPDIR": str(project.root / "tmp")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*KERNELOPT, *arguments], cwd=project.root, env=environment, **pipes), marker


def test_ctrl_c_ends_the_search_with_a_report(project):
    # Each candidate's launcher stalls, so the search is still under way when the signal comes.
    stall = "    time.sleep(0 if 'BLOCK=128)  #' in inspect.getsource(scale).splitlines()[-2] else 600)\n"
    project.write(
        "k.py", "import inspect, time\n" + changed(SCALE, "    n = x.numel()\n", f"    n = x.numel()\n{stall}")
    )
    process, _ = start(project, "optimize", "k.py", "--format", "json")
    with process:
        assert any("trying" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
    assert process.returncode == 0
    assert (result["outcome"], result["speedup"]) == ("kept", None) and "interrupted" in result["reason"]


@pytest.mark.parametrize("signals", [[signal.SIGINT, signal.SIGINT], [signal.SIGTERM], [signal.SIGKILL]])
def test_nothing_is_left_behind_however_it_is_stopped(project, signals):
    project.write("k.py", f"import time\nopen({str(project.root / 'ran')!r}, 'w')\ntime.sleep(600)\n{SCALE}")
    process, marker = start(project, "optimize", "k.py")
    with process:
        eventually((project.root / "ran").exists)
        for number in signals[:-1]:
            process.send_signal(number)
            assert any("Ctrl-C again" in line for line in process.stderr)
        process.send_signal(signals[-1])
        process.communicate()
    assert process.returncode in (130, -signal.SIGKILL)
    eventually(lambda: not processes_with(marker) and not any((project.root / "tmp").iterdir()))
    assert [run["outcome"] for run in project.json("runs")] == [None]
