import contextlib
import subprocess
import sys
import threading
import time

import pytest
import torch

from kernelopt.worker import lease
from support import example

HOLDER = """
import pathlib, sys, time
from kernelopt.worker.lease import lease
with lease(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(600)
"""


def test_another_process_waits_and_a_dead_holder_loses_the_lease(tmp_path):
    path, waiting, holding = tmp_path / "gpu.lock", threading.Event(), threading.Event()

    def take():
        with lease.lease(path, lambda seconds: waiting.set()):
            holding.set()

    with subprocess.Popen([sys.executable, "-c", HOLDER, path], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            threading.Thread(target=take, daemon=True).start()
            assert waiting.wait(30) and not holding.is_set()
        finally:
            holder.kill()
    assert holding.wait(30)


def test_a_wait_is_reported_however_short_and_a_free_lease_reports_none(tmp_path):
    path, stretches, first = tmp_path / "gpu.lock", [], contextlib.ExitStack()
    first.enter_context(lease.lease(path, stretches.append))
    assert not stretches
    threading.Timer(0.1, first.close).start()
    began = time.monotonic()
    with lease.lease(path, stretches.append):
        assert 0 < sum(stretches) <= time.monotonic() - began


@pytest.mark.gpu
def test_a_run_that_waits_for_longer_than_its_budget_still_searches(project):
    path, other = project.write("k.py", example("rms_norm")), contextlib.ExitStack()
    other.enter_context(lease.lease(lease.lease_file(str(torch.cuda.get_device_properties(0).uuid))))
    threading.Timer(25, other.close).start()
    assert project.json("optimize", path.name, "--budget", 24)["candidates"]
