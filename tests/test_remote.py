"""Workers behind a command, through a real sshd."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig

import pytest

from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.kinds import Describe
from kernelopt.pool import connection
from kernelopt.pool.base import WorkerLost
from kernelopt.pool.connection import Route
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import load_settings
from kernelopt.worker import cache
from machines import SSHD, SshHost, kill_all
from support import KERNELOPT, SCALE, changed, eventually, processes_with


@pytest.fixture
def host(tmp_path_factory):
    if not SSHD.exists():
        pytest.skip("needs sshd")
    with SshHost(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """It sees torch and triton, and not KernelOPT, which is installed as editable."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "shared.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


def test_a_dropped_connection_leaves_a_run_that_resumes(project, host, bare_python, monkeypatch):
    monkeypatch.setenv("LAPTOP", str(project.root))
    project.write("k.py", SCALE)
    worker = host.command(bare_python)
    command = [*KERNELOPT, "optimize", "k.py", "--worker", worker, "--python", "/no/torch/here"]
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as first:
        assert any("gate 2" in line for line in first.stderr)
        (ssh,) = {*processes_with(f"LAPTOP={project.root}")} - {first.pid}
        os.kill(ssh, signal.SIGKILL)
        message = first.stderr.read().splitlines()[-1]
    assert first.returncode == 2 and f"the connection through `{worker}` was lost" in message
    eventually(lambda: not processes_with(host.mark))

    run = re.search(r"`kernelopt resume (\S+)` goes on", message)[1]
    done = project.run("resume", run, "--worker", worker, "--format", "json")
    result = json.loads(done.stdout)
    assert (result["outcome"], result["rejected"]) == ("unmeasured", []) and "candidates" not in done.stderr
    assert not any(
        b"127.0.0.1" in file.read_bytes() for file in (project.root / ".kernelopt/runs" / run).glob("*.json*")
    )


def test_code_and_files_travel_once_and_no_secret_does(project, host, monkeypatch):
    def sent():
        project.json("profile", "k.py", "--worker", shlex.join(["sh", "-c", f'tee sent | {worker} "$@"', "sh"]))
        return (project.root / "sent").stat().st_size

    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-model")
    monkeypatch.setenv("CLUSTER_TOKEN", "for the command")
    remote = host.command(sys.executable, "-m", "kernelopt", "worker")
    worker = f'{{ test "$CLUSTER_TOKEN" && test -z "$OPENAI_API_KEY" || exit; }} && exec {remote}'
    worker = shlex.join(["sh", "-c", f'{worker} "$@"', "sh"])
    text = "import os, table\nassert 'SSH_HOST' in os.environ and 'HOST_TOKEN' not in os.environ\n" + SCALE
    project.write("table.py", f"ROWS = '{'x' * 300_000}'")
    project.write("k.py", text)
    assert sent() > 600_000
    project.write("k.py", changed(text, "0.5", "0.25"))
    assert sent() < 20_000
    for file in host.cache.iterdir():
        file.write_text("damaged")
    assert sent() > 600_000


def test_a_link_that_goes_silent_is_given_up(host, monkeypatch):
    with Worker(Route.through(shlex.split(host.command(sys.executable))), Blobs(), Control()) as worker:
        assert worker.run(Describe()).triton
        monkeypatch.setattr(connection, "LOST_S", 1)
        kill_all(host.mark, signal.SIGSTOP)
        with pytest.raises(WorkerLost, match="nothing has come through `ssh"):
            worker.run(Describe())


def test_a_command_that_starts_no_worker_is_quoted(project, host):
    def refusal(command):
        return project.refusal("doctor", "--worker", command)

    assert "Permission denied (publickey)" in refusal(host.command("python3", key="host"))
    assert re.search("status 127.*no-python.*not found", refusal(host.command("no-python")))
    assert "must end in a Python" in refusal("true")
    assert "cannot start a worker with no-ssh: No such file" in refusal("no-ssh box python")
    assert "no closing quotation" in refusal("ssh 'box")
    assert "must be a command" in refusal(" ")


def test_a_wait_in_a_queue_is_told_and_can_be_ended(monkeypatch):
    monkeypatch.setattr(connection, "NOTE_WAITING_S", 0.5)
    notes = []
    control = Control(lambda note: (notes.append(note), control.abort.set()))
    route = Route.through(["sh", "-c", "echo job 7 is queued >&2; exec sleep 600"])
    with pytest.raises(Exception, match="interrupted"), Worker(route, Blobs(), control) as worker:
        worker.run(Describe())
    assert notes[0].endswith("to start a Python: job 7 is queued")


def test_only_the_users_own_settings_name_a_worker(project, monkeypatch, tmp_path_factory):
    project.write("pyproject.toml", '[tool.kernelopt]\nworker = "touch ran"\n')
    assert "not worker; that is for your own" in project.refusal("doctor")
    project.write("pyproject.toml", "")
    project.write("relative/kernelopt/config.toml", 'worker = "touch ran"')
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    assert load_settings(project.root, {}).worker == ()

    own = tmp_path_factory.mktemp("config") / "kernelopt/config.toml"
    own.parent.mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(own.parent.parent))
    own.write_text("worker = ['ssh', 'gpu box', 'python']\ngpus = 2")
    assert load_settings(project.root, {"python": "the editor's"}).worker == ("ssh", "gpu box", "python")
    assert load_settings(project.root, {"worker": "local"}).worker == ()
    on_ray = load_settings(project.root, {"ray": "auto"})
    assert (on_ray.worker, on_ray.gpus) == ((), 2)
    assert "with /no/python" in project.refusal("doctor", "--python", "/no/python")
    own.write_text("budget = 3")
    assert f"{own} may set python, worker, ray, gpus, not budget" in project.refusal("doctor")
    assert not (project.root / "ran").exists()


def test_the_cache_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 8)
    kept, names = cache.Cache(tmp_path), [Blobs().add(content) for content in (b"aaaa", b"bbbb", b"cccc")]
    for age, content in enumerate((b"aaaa", b"bbbb", b"cccc")):
        kept.put(content)
        os.utime(tmp_path / names[age], (age, age))
    kept.get(names[0])
    kept.trim()
    assert [kept.get(name) for name in names] == [b"aaaa", None, b"cccc"]
