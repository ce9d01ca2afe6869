import subprocess
import sys
import threading

from kernelopt.worker import lease

HOLDER = """
import pathlib, sys, time
from kernelopt.worker.lease import lease
with lease(pathlib.Path(sys.argv[1]), lambda: None):
    print("held", flush=True)
    time.sleep(600)
"""


def test_another_process_waits_and_a_dead_holder_loses_the_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "NOTE_EVERY_S", 0.01)
    path, waiting, holding = tmp_path / "gpu.lock", threading.Event(), threading.Event()

    def take():
        with lease.lease(path, waiting.set):
            holding.set()

    with subprocess.Popen([sys.executable, "-c", HOLDER, path], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            threading.Thread(target=take, daemon=True).start()
            assert waiting.wait(30) and not holding.is_set()
        finally:
            holder.kill()
    assert holding.wait(30)
