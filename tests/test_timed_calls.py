"""What a timed call holds, and how far the host is kept ahead of the GPU."""

from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from kernelopt.jobs.recording import RecordedCall, RecordedTensor
from kernelopt.worker.entry import Call, upstream_gradient
from kernelopt.worker.handover import TorchCalls
from kernelopt.worker.judge.baseline import pace_for
from kernelopt.worker.replay.calling import Replayed


class Copies(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func.__name__ in ("clone", "cpu")
        return func(*args, **(kwargs or {}))


def double_in_place(x, same, lengths):
    assert x is same
    return x.mul_(int(lengths.add_(1)[0]) - 1)


def test_a_prepared_call_copies_nothing_of_its_own():
    notes = [RecordedTensor("", (), (), 0, 0, "", None, **{flag: True}) for flag in ("dirtied", "on_host")]
    trees = tuple({"$tensor": place} for place in (0, 0, 1))
    recorded = RecordedCall(("k.py",), "f", ("x", "same", "lengths"), trees, tuple(notes), backward=True)
    programs = SimpleNamespace(module=lambda _: SimpleNamespace(f=double_in_place), owns=lambda _: True)
    x = torch.ones(5, requires_grad=True)
    call = Call(Replayed(recorded, programs, "cpu"), [x, x, torch.tensor([2])])
    for prepared, copies in ((False, 4), (True, 0), (False, 3)):
        if prepared:
            call.prepare()
        with Copies() as seen:
            found = call()
        assert seen.count == copies and found["output"].tolist() == [2.0] * 5
        assert [each.tolist() for each in found["inputs"]] == [[2.0] * 5, [2.0] * 5, [3]]
        assert torch.equal(found["gradients"][0], 2 * upstream_gradient(x, 0))


def test_no_gradient_hides_a_factor_and_each_output_has_its_own():
    x, y = (torch.ones(1000, requires_grad=True) for _ in "xy")
    first, second = Call(lambda x, y: (x + 0, y + 0), [x, y])()["gradients"]
    assert set(first.tolist()) == {-4, -3, -2, -1, 2, 3, 4, 5} and not torch.equal(first, second)


def test_making_gradients_does_not_count_as_the_baselines_use_of_torch():
    x = torch.ones(1000, requires_grad=True)
    with TorchCalls([x]) as seen:
        Call(torch.sin, [x])()
    assert seen.counts == {"sin": 1}


@pytest.mark.parametrize(
    ("kernel_ms", "launcher_ms", "repeats"), [(0.02, 0.05, 25), (0.02, 1.5, 11), (0.02, 20, 3), (5, 0.1, 3)]
)
def test_the_gpu_never_catches_up_with_the_host(kernel_ms, launcher_ms, repeats):
    pace = pace_for(kernel_ms, launcher_ms, [])
    assert pace.repeats == repeats and pace.head_start_ms + repeats * kernel_ms > repeats * launcher_ms
