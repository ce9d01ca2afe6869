"""A card that others have filled says nothing against a candidate."""

import socket
from types import SimpleNamespace

import pytest

from kernelopt.jobs import wire
from kernelopt.worker.adapters.roles import classify
from kernelopt.worker.judge import runners
from kernelopt.worker.judge.rulings import is_to_blame

NO_CONTEXT = {"error": "AcceleratorError: CUDA error: out of memory", "kind": "out of memory", "healthy": False}


class CrowdedNursery:
    """Its first runners find no room for their contexts."""

    def __init__(self, failures):
        self.failures, self.ends = failures, []

    def spawn(self, role):
        ours, theirs = socket.socketpair()
        self.ends.append(theirs)
        replies = iter([NO_CONTEXT] if len(self.ends) <= self.failures else [{"result": None}, {"result": "done"}])
        return 1, SimpleNamespace(
            sendall=lambda _: theirs.sendall(wire.frame(next(replies))),
            **{name: getattr(ours, name) for name in ("settimeout", "fileno", "recv", "close")},
        )

    def kill(self, pid):
        self.ends[-1].close()
        return 0


def spare_on(nursery):
    spares = runners.Spares(lambda: runners.Runner(nursery, "gpu", {}, 10.0, 1 << 40))
    spares.prestart(1, [])
    return spares.take()


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(runners, "ROOM_WAIT_S", 0.0)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation' in the docs", "out of memory"),
        ("Triton Error [CUDA]: out of memory", "out of memory"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "out of memory"),
        ("CUDA error: an illegal memory access was encountered", "error"),
    ],
)
def test_each_way_of_saying_so(message, kind):
    assert classify(RuntimeError(message)) == kind


def test_a_runner_that_found_no_room_starts_when_there_is():
    with spare_on(CrowdedNursery(failures=3)) as runner:
        assert runner.ask("load") == "done"


def test_one_that_never_finds_any_blames_no_candidate():
    with pytest.raises(runners.Fault, match="out of memory") as raised:
        spare_on(CrowdedNursery(failures=1000)).ask("load")
    assert not is_to_blame(SimpleNamespace(gpu=False), None, raised.value)
