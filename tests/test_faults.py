"""Kills at chosen moments, and a disk that takes no more."""

import contextlib
import itertools
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kernelopt.errors import KernelOptError
from kernelopt.store.index import Store
from kernelopt.system.editing import write_all
from support import KERNELOPT, SCALE, doing, eventually, processes_with, running

# Runs the code, and kills its own process group just before the Nth thing that it does to a file.
DYING = """
import os, pathlib, signal, sys
from kernelopt.store import cleaning, index
from kernelopt.system.editing import write_all
left = int(sys.argv[1])
def count(event, arguments):
    global left
    if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "sqlite3.connect"):
        if not isinstance(arguments[0], int) and (left := left - 1) == 0:
            os.killpg(0, signal.SIGKILL)
sys.addaudithook(count)
exec(sys.argv[2])
"""
A_RUNS_LIFE = """
store = index.Store(pathlib.Path.cwd())
folder = store.begin_run("k.py", {}, {"a": b"a"})
with folder.claimed():
    folder.append({"seconds": 1})
    folder.set_requests(["one", "two"])
    store.finish_run(folder, {"target": "k.py", "outcome": "waiting", "speedup": None, "machine": {"gpu": None}})
folder.remove(unless_used_after=folder.used())
"""


@pytest.fixture
def settled(project, tmp_path_factory, monkeypatch):
    """Waits until no process and no scratch folder of the test is left."""
    scratch, marker = tmp_path_factory.mktemp("scratch"), f"TEST_FAULTS_{os.getpid()}"
    monkeypatch.setenv(marker, "1")
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield lambda: eventually(lambda: not processes_with(marker) and not any(scratch.glob("kernelopt-*")), 30)
    for pid in processes_with(marker):
        os.kill(pid, signal.SIGKILL)


def deaths(project, code, settled):
    """Yields after a kill at each step, until the code gets to its end."""
    for step in itertools.count(1):
        words = [sys.executable, "-c", DYING, str(step), code]
        if (status := subprocess.run(words, cwd=project.root, start_new_session=True).returncode) == 0:
            return
        assert status == -signal.SIGKILL
        settled()
        yield


@contextlib.contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_an_edit_of_several_files_is_whole_or_absent_after_a_kill_at_any_step(project, settled):
    files, seen = [project.write(name, "old") for name in ("a.py", "b.py")], set()
    for _ in deaths(project, "write_all({pathlib.Path(name): b'new' for name in ('a.py', 'b.py')})", settled):
        seen.add(tuple(file.read_text() for file in files))
        assert {path.name for path in project.root.iterdir()} == {"a.py", "b.py", "pyproject.toml"}
        for file in files:
            file.write_text("old")
    assert seen == {("old", "old"), ("new", "new")}


def test_an_edit_goes_back_if_a_later_file_refuses(project, monkeypatch):
    files, replace = [project.write(name, "old") for name in ("a.py", "b.py")], Path.replace

    def refusing(draft, file):
        if file == files[1]:
            raise OSError(16, "Device or resource busy")
        return replace(draft, file)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(KernelOptError, match=r"b\.py: Device or resource busy"):
        write_all({project.root / "new.py": b"new"} | dict.fromkeys(files, b"new"))
    assert {path.name: path.read_text() for path in project.root.glob("*.py")} == {"a.py": "old", "b.py": "old"}


def test_the_store_is_readable_after_a_kill_at_any_step(project, settled):
    store, outcomes = Store(project.root), set()
    for _ in deaths(project, A_RUNS_LIFE, settled):
        for summary in store.summaries():
            folder = store.folder(summary.run)
            outcomes.add(summary.outcome)
            assert summary.target == "k.py" and summary.outcome == (folder.result() or {}).get("outcome")
            assert (folder.path / "files/a").read_bytes() == b"a" and folder.entries() in ([], [{"seconds": 1}])
            assert not folder.requests.exists() or folder.requests.read_text() == "onetwo"
    assert outcomes == {None, "waiting"}


def test_a_write_that_finds_no_room_leaves_what_was_there(project):
    file, store, large = project.write("k.py", "old"), Store(project.root), "x" * 100_000
    folder = store.begin_run("k.py", {})
    folder.append({"first": 1})
    folder.set_requests(["old"])
    before = set(project.root.rglob("*"))
    for write in (
        lambda: write_all({project.root / "small.py": b"fits", file: large.encode()}),
        lambda: store.begin_run("k.py", {}, {"a": large.encode()}),
        lambda: folder.append({"second": large}),
        lambda: folder.set_requests([large]),
    ):
        with pytest.raises(KernelOptError, match=r"cannot write .*: File too large"), room_for(50_000):
            write()
    folder.append({"third": 3})
    assert set(project.root.rglob("*")) == before
    assert (file.read_text(), folder.requests.read_text()) == ("old", "old")
    assert folder.entries() == [{"first": 1}, {"third": 3}]


def test_a_full_disk_under_a_candidate_is_no_rejection(project):
    project.write("a.py", SCALE)
    project.write("b.py", doing("raise OSError(28, 'No space left on device')"))  # as Triton's cache does
    assert "no room for Triton's cache" in project.refusal("verify", "a.py", "b.py")


def test_a_recorded_command_does_not_outlive_a_kill(project, settled):
    script = "setsid sleep 600 & env -i sleep 600 & echo $! > pid; mv pid up; wait"
    with running([*KERNELOPT, "record", "--", "sh", "-c", script], cwd=project.root) as process:
        eventually((project.root / "up").exists)
        without_environment = psutil.Process(int((project.root / "up").read_text()))
        process.kill()
    settled()
    assert not psutil.wait_procs([without_environment], timeout=10)[1]


def test_a_killed_nursery_takes_its_runners_along_and_blames_no_candidate(project, settled):
    up = project.root / "up"
    project.write(
        "k.py",
        "import os, subprocess\n" + doing(f"subprocess.run(f'echo {{os.getppid()}} >{up}; sleep 600', shell=True)"),
    )
    with running([*KERNELOPT, "optimize", "k.py"], cwd=project.root, stderr=subprocess.PIPE) as process:
        eventually(lambda: up.exists() and up.read_text(), 120)
        os.kill(int(up.read_text()), signal.SIGKILL)
        said = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 2 and "the process that starts its runners was killed" in said
    settled()


KILLS = {
    "torch": "import os\nos.killpg(0, 9)",
    # At the first file of the worker's code, while the understudy is slow to get going.
    "sitecustomize": """\
import os, sys, time
if sys.argv == ["-c"]:
    os.register_at_fork(after_in_child=lambda: time.sleep(1))
    sys.addaudithook(lambda event, args: event == "open" and "/code/" in str(args[0]) and os.killpg(0, 9))
""",
}


@pytest.mark.parametrize("module", KILLS)
def test_a_worker_that_is_killed_as_it_starts_leaves_nothing(project, settled, monkeypatch, module):
    project.write("k.py", SCALE)
    project.write(f"early/{module}.py", KILLS[module])
    monkeypatch.setenv("PYTHONPATH", f"{project.root / 'early'}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    assert "status -9" in project.refusal("optimize", "k.py")
    settled()
