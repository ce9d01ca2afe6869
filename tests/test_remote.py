"""Workers behind a command, through a real sshd."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import time

import pytest

from benchmarks.lsp_client import editing
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.kinds import Describe
from kernelopt.pool import connection
from kernelopt.pool.base import WorkerLost
from kernelopt.pool.connection import Route
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.search.budget import Budget
from kernelopt.settings import load_settings
from kernelopt.worker import cache
from machines import SSHD, SshHost, kill_all
from support import KERNELOPT, SCALE, changed, eventually, processes_with, running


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
    with running(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
        assert any("gate 2" in line for line in first.stderr)
        (ssh,) = {*processes_with(f"LAPTOP={project.root}")} - {first.pid}
        os.kill(ssh, signal.SIGKILL)
        message = first.stderr.read().splitlines()[-1]
    assert first.returncode == 2 and f"the connection through `{worker}` was lost" in message
    eventually(lambda: not processes_with(host.mark))

    _, *again = shlex.split(re.search(r"`(kernelopt resume .*)` goes on", message)[1])
    assert again == ["resume", run := again[1], "--worker", worker]
    done = project.run(*again, "--format", "json")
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
    assert "(status 1): the cause it failed" in refusal(
        "sh -c 'sleep 600 & (echo the cause; echo it failed) >&2; exit 1'"
    )
    assert "cannot start a worker with no-ssh: No such file" in refusal("no-ssh box python")
    assert "no closing quotation" in refusal("ssh 'box")
    assert "must be a command" in refusal(" ")


def test_a_wait_in_a_queue_is_told_and_not_counted(monkeypatch):
    monkeypatch.setattr(connection, "NOTE_WAITING_S", 1)
    notes = []
    budget = Budget(3, Control(notes.append))
    route = Route.through(["sh", "-c", f'echo job 7 is queued >&2; sleep 3; exec {sys.executable} "$@"', "sh"])
    with Worker(route, Blobs(), budget.control) as worker:
        worker.run(Describe())
    assert notes[0].endswith("to start a Python: job 7 is queued")
    assert time.monotonic() - budget.started - budget.elapsed >= 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_queued_command_ends_with_ours(project, number):
    mark = f"QUEUED={project.root}"
    command = [*KERNELOPT, "doctor", "--worker", f"env {mark} sh -c 'sleep 600; true'"]
    with running(command, cwd=project.root, stderr=subprocess.PIPE, text=True) as doctor:
        assert "waiting for" in doctor.stderr.readline() and len(processes_with(mark)) == 2
        doctor.send_signal(number)
    eventually(lambda: not processes_with(mark))


@pytest.mark.asyncio
async def test_an_editor_can_stop_a_queued_worker_and_loses_no_hint_to_a_lost_one(project):
    mark, script = f"QUEUED={project.root}", project.write("worker.sh", "sleep 600")
    options = {"trusted": True, "worker": f"env {mark} sh {script}"}
    async with editing(project.write("k.py", SCALE), SCALE, options) as editor:
        asking = asyncio.ensure_future(editor.command("doctor"))
        await editor.until(lambda: processes_with(mark))
        await editor.command("cancel")
        assert await asking == {"error": "it was cancelled"} and not processes_with(mark)

        script.write_text("exit 1")
        editor.save(wrong := changed(SCALE, "x * factor", "x + factor"))
        await editor.until(lambda: any("started no worker" in each.message for each in editor.client.log_messages))
        script.write_text(f'exec {sys.executable} "$@"')
        editor.save(f"{wrong}# saved again\n")
        await editor.until(lambda: [each.code for each in editor.diagnostics] == ["differs"])


def test_only_the_users_own_settings_name_a_worker(project, monkeypatch, tmp_path_factory):
    project.write("pyproject.toml", '[tool.kernelopt]\nworker = ["sh", "-c", "touch ran"]\n')
    assert "not worker; that is for your own" in project.refusal("doctor")
    project.write("pyproject.toml", "")
    project.write("relative/kernelopt/config.toml", 'worker = "theirs"')
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    assert load_settings(project.root, {}).worker == ()

    own = tmp_path_factory.mktemp("config") / "kernelopt/config.toml"
    own.parent.mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(own.parent.parent))
    own.write_text("worker = ['ssh', 'gpu box', 'python']\ngpus = 2")
    assert load_settings(project.root, {"python": "the editor's"}).worker == ("ssh", "gpu box", "python")
    assert load_settings(project.root, {"worker": "local"}).worker == ()
    assert load_settings(project.root, {"ray": "local"}).ray is None
    on_ray = load_settings(project.root, {"ray": "auto"})
    assert (on_ray.worker, on_ray.gpus) == ((), 2)
    assert "with /no/python" in project.refusal("doctor", "--python", "/no/python")
    own.write_text("budget = 3")
    assert re.search(f"{own} may set python, worker, .*not budget", project.refusal("doctor"))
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
