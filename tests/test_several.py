"""`optimize` of a folder, or of several files."""

import contextlib
import json
import signal

import pytest

from fake_gpu import FakeGpu
from kernelopt.cli.main import main
from kernelopt.commands import optimize
from kernelopt.pool.worker import Worker
from support import SCALE

NO_WORKLOAD = SCALE.partition("def get_inputs")[0]


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Runs it on a made-up GPU, and returns the status, the JSON and the progress."""
    targets, load = [], optimize.load_target

    def local(python, blobs, control, gpu):
        return contextlib.nullcontext(FakeGpu(targets[-1]))

    def run(*arguments):
        status = main(["optimize", *arguments, "--format", "json"])
        out, err = capsys.readouterr()
        return status, json.loads(out), err

    monkeypatch.setattr(optimize, "load_target", lambda *a, **k: targets.append(load(*a, **k)) or targets[-1])
    monkeypatch.setattr(Worker, "local", local)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.chdir(project.root)
    return run


def test_a_folder_is_its_files_with_a_workload_and_one_failure_stops_no_other(project, command):
    files = {"__init__": "", "a": SCALE, "broken": "import triton\ndef (", "idle": NO_WORKLOAD, "z": SCALE}
    for name, text in files.items():
        project.write(f"pkg/{name}.py", text)
    project.write("pkg/generated.py", SCALE)
    project.write("pkg/.gitignore", "generated.py")
    status, results, progress = command("pkg", "pkg/a.py", "--apply")
    assert [(each["target"], each["outcome"], each.get("applied")) for each in results] == [
        ("pkg/a.py", "optimized", True),
        ("pkg/broken.py", None, None),
        ("pkg/z.py", "optimized", True),
    ]
    assert status == 2 and "syntax error" in results[1]["error"]
    assert "having no workload: pkg/idle.py" in progress and "pkg/z.py: gate 4" in progress
    assert all("BLOCK=4096" in (project.root / f"pkg/{name}.py").read_text() for name in "az")


def test_a_result_is_not_applied_over_an_edit_of_what_it_imports(project, command):
    project.write("a.py", SCALE)
    user = project.write("b.py", f"import a\n{SCALE}")
    status, (first, second), _ = command("a.py", "b.py", "--apply")
    assert (status, first["applied"], second["applied"]) == (2, True, False)
    assert second["error"].startswith("a.py has changed since") and user.read_text() == f"import a\n{SCALE}"


def test_nor_is_an_edit_applied_under_a_result_that_imports_it(project, command):
    project.write("a.py", f"import b\n{SCALE}")
    used = project.write("b.py", SCALE)
    _, (first, second), _ = command("a.py", "b.py", "--apply")
    assert first["applied"] and "verified with b.py as it is" in second["error"] and used.read_text() == SCALE


def test_what_a_folder_cannot_take(project):
    project.write("empty/notes.py", "")
    project.write("idle/k.py", NO_WORKLOAD)
    assert "no file in empty has a Triton or Helion kernel" in project.refusal("optimize", "empty")
    assert "no file in idle has a workload" in project.refusal("optimize", "idle")
    assert "is a folder" in project.refusal("optimize", "idle::scale_kernel")
    assert "one file" in project.refusal("optimize", "idle", "--output", "new.py")
