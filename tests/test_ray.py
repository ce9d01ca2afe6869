"""A real Ray cluster of two nodes."""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from machines import RAY_ENVIRONMENT, RayCluster
from support import KERNELOPT, ROOT, SCALE, eventually, processes_with, running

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


def test_ray_is_kept_from_uploading_the_current_folder_under_uv(project):
    """Its real setting is read, and nothing is joined."""
    script = f"""
        import runpy, sys, types
        from importlib import import_module

        def init(*_, **__):
            del sys.modules["ray"]
            settings = import_module("ray._private.ray_constants")
            raise RuntimeError(f"uploads: {{settings.RAY_ENABLE_UV_RUN_RUNTIME_ENV}}")

        sys.modules["ray"] = types.SimpleNamespace(init=init)
        runpy.run_path({str(ROOT / "kernelopt/pool/ray_relay.py")!r})["main"]("nowhere", [])
    """
    done = subprocess.run([sys.executable, project.write("join.py", script)], capture_output=True, text=True)
    assert "uploads: False" in done.stderr
