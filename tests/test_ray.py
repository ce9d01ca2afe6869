"""A real Ray cluster of two nodes."""

import importlib.util
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from machines import RAY_ENVIRONMENT, RayCluster
from support import KERNELOPT, SCALE, eventually, processes_with, running

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")


@pytest.fixture
def cluster(monkeypatch):
    folder = Path(tempfile.mkdtemp())  # pytest's own is too long for Ray's sockets
    for name, value in (RAY_ENVIRONMENT | {"RAY_TMPDIR": str(folder)}).items():
        monkeypatch.setenv(name, value)
    with RayCluster(folder) as cluster:
        yield cluster
    shutil.rmtree(folder, ignore_errors=True)


def test_targets_spread_over_two_nodes_and_a_lost_one_costs_only_its_job(project, cluster):
    assert "the Ray cluster has no GPU" in project.refusal("doctor", "--ray", cluster.address)
    nodes = ("one", "two")
    for name in nodes:
        cluster.start(name)
        project.write(f"kernels/{name}.py", f"{SCALE}# {name}\n")

    flags = ["--ray", cluster.address, "--budget", "900", "--format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running([*KERNELOPT, "optimize", "kernels", *flags], cwd=project.root, **pipes) as command:
        begun = (line for line in command.stderr if "trying" in line or "verifying" in line)
        assert any("one.py" in line for line in begun) and any("verifying" in line for line in begun)
        eventually(lambda: all(any((cluster.folder / name).glob("kernelopt/files/*")) for name in nodes))
        cluster.kill("two")
        progress, results = command.stderr.read(), json.loads(command.stdout.read())
    assert progress.count("its job goes to another worker") == 1, progress
    assert command.returncode == 0, f"{progress}{[each.get('error') for each in results]}"
    outcomes = [(each["target"], each["outcome"], each["rejected"]) for each in results]
    assert outcomes == [("kernels/one.py", "unmeasured", []), ("kernels/two.py", "unmeasured", [])]
    eventually(lambda: not any(b"kernelopt.worker" in command_line(pid) for pid in processes_with(cluster.mark("one"))))


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""
