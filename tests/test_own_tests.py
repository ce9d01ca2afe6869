"""The user's test command, at the end of gate 3."""

import os
import shlex
import sys
import threading

import pytest

from kernelopt.errors import Aborted
from kernelopt.gates.own_tests import OwnTests
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from support import KERNELOPT, SCALE, eventually, processes_with, running

PYTHON = shlex.quote(sys.executable)
# No torch, so that each command takes a moment.
MODULE = "VALUE = {}\ndef run(): ...\ndef get_inputs(): ...\n"
CHECK = f"{PYTHON} -c 'from lib.k import VALUE; assert VALUE < 3, VALUE'"


def judge(project, command, value=2, control=None, **settings):
    project.write("src/lib/__init__.py", "")
    settings = Settings(project.root, test_command=command, **settings)
    target = load_target(Request(project.write("src/lib/k.py", MODULE.format(1))), settings)
    return OwnTests(target, settings, control or Control()).judge(Edit(target.stitch(MODULE.format(value))))


@pytest.mark.parametrize(
    ("command", "value", "status", "detail"),
    [
        (CHECK, 2, "passed", "passes"),
        (f"{PYTHON} src/lib/k.py", 2, "passed", "passes"),
        (f"PYTHONPATH=src {CHECK}", 2, "passed", "passes"),
        (CHECK, 7, "failed", "AssertionError: 7"),
        (f"{CHECK} && nonesuch", 2, "skipped", "fails on the baseline too: it exits with status 127"),
        (f"{PYTHON} -c 'import lib' && cat src/lib/k.py", 2, "skipped", "never imported the candidate"),
    ],
)
def test_outcomes(project, monkeypatch, command, value, status, detail):
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"))  # as an editable install would
    finding = judge(project, command, value)
    assert finding.status == status and detail in finding.detail


def test_the_mirror_keeps_the_command_from_the_users_files_and_secrets(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    write = {"notes.txt": "mine", "weights.bin": bytes(2 << 20), "env/pyvenv.cfg": "", ".git/HEAD": ""}
    for name, content in write.items():
        project.write(name, content)
    (project.root / "link.txt").symlink_to(project.root / "notes.txt")
    checks = 'test -z "$OPENAI_API_KEY" -a -L weights.bin -a -L env -a ! -e .git && echo theirs > link.txt && touch new'
    assert judge(project, f"{checks} && {CHECK}").status == "passed"
    assert (project.root / "notes.txt").read_text() == "mine" and not (project.root / "new").exists()
    assert not list(project.root.rglob("__pycache__"))


def test_a_file_in_a_linked_folder_is_not_written_through_the_link(project):
    project.write("env/pyvenv.cfg", "")
    file = project.write("env/site-packages/k.py", MODULE.format(1))
    settings = Settings(project.root, test_command=f"{PYTHON} -c 'import k; assert k.VALUE == 2'")
    target = load_target(Request(file), settings)
    assert OwnTests(target, settings, Control()).judge(Edit(target.stitch(MODULE.format(2)))).status == "passed"
    assert file.read_text() == MODULE.format(1)


def test_a_command_that_floods_and_hangs_is_stopped_with_all_that_it_started(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_OWN_{os.getpid()}", "1")
    finding = judge(project, f"setsid sleep 600 & {CHECK} || yes $PWD/tests /usr/lib/a.py", 7, timeout=0.4)
    assert finding.status == "failed" and "did not finish in 2 s" in finding.detail
    assert "\ntests .../a.py\n" in finding.detail and len(finding.detail) < 1000
    assert processes_with(marker) == []


def test_it_can_be_aborted(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_OWN_{os.getpid()}", "1")
    control = Control()
    threading.Timer(0.5, control.abort.set).start()
    with pytest.raises(Aborted):
        judge(project, "sleep 600", control=control)
    assert processes_with(marker) == []


def test_verify_rejects_by_the_test_command(project):
    project.write("a.py", SCALE + "LIMIT = 1\n")
    project.write("b.py", SCALE + "LIMIT = 2\n")
    command = "! grep 'LIMIT = 2' a.py"
    result = project.json("verify", "a.py", "b.py", "--test-command", command, status=1)
    assert result["gates"][2]["status"] == "failed" and result["gates"][2]["detail"].endswith("\nLIMIT = 2")
    assert command in shlex.split(result["repeat"])


def test_nothing_is_left_when_verify_is_killed_during_the_command(project):
    marker, scratch, started = f"TEST_OWN_{os.getpid()}", project.root / "tmp", project.root / "started"
    scratch.mkdir()
    project.write("a.py", SCALE)
    command = [*KERNELOPT, "verify", "a.py", "a.py", "--test-command", f"touch {shlex.quote(str(started))}; sleep 600"]
    with running(command, cwd=project.root, env=os.environ | {marker: "1", "TMPDIR": str(scratch)}) as process:
        eventually(started.exists, 120)
        process.kill()
    eventually(lambda: not processes_with(marker) and not any(scratch.iterdir()))
    assert process.returncode < 0
