"""Recorded tensors, made again at their own sizes and at others."""

import pytest
import torch
from torch.nn import functional

from kernelopt.jobs.recording import RecordedTensor
from kernelopt.worker.recorder import values as recording
from kernelopt.worker.replay import values
from kernelopt.worker.replay.layouts import at_sizes

NOISE = {
    "normal": lambda x: x,
    "bfloat16": lambda x: x.bfloat16(),
    "a decay": lambda x: functional.logsigmoid(x) / 16,
    "a gate": torch.sigmoid,
}
STRUCTURED = {
    "a running decay": lambda x: functional.logsigmoid(x).cumsum(1),
    "probabilities": lambda x: x.softmax(-1),
    "probabilities by column": lambda x: x.softmax(0),
    "log-probabilities": lambda x: x.log_softmax(-1),
    "unit vectors": lambda x: functional.normalize(x, dim=-1),
    "a mask": lambda x: (x > 0).float(),
    "padding": lambda x: x.masked_fill(x > 2, -torch.inf),
    "a triangle": lambda x: x.tril(),
    "channels with their own means": lambda x: x + 3 * torch.randn(64),
    "indices": lambda x: (x * 100).long(),
    "few values": lambda x: x[0, 0],
}


@pytest.mark.parametrize("name", [*NOISE, *STRUCTURED])
def test_values_are_kept_where_random_ones_would_not_do(name):
    for seed in range(5):
        torch.manual_seed(seed)
        tensor = (NOISE | STRUCTURED)[name](torch.randn(8, 48, 64))
        raw, kept = recording.summary(recording.sample(tensor))
        stored = torch.frombuffer(bytearray(raw), dtype=torch.float64 if kept is None else tensor.dtype)
        if name in STRUCTURED:
            assert torch.equal(stored.view(kept), tensor)
            continue
        fresh, old = values.drawn(stored, (300, 100), tensor.dtype).float(), tensor.float()
        assert old.min() <= fresh.min() < fresh.max() <= old.max()
        assert abs(fresh.mean() - old.mean()) < 0.05 * old.std() and abs(fresh.std() / old.std() - 1) < 0.05


def test_a_large_tensor_keeps_whole_rows_and_a_broadcast_one_its_own():
    assert recording.sample(torch.zeros(4, 4096, 1000)).shape == (4, 1024, 1000)
    assert recording.sample(torch.zeros(7).expand(5, 7)).shape == (1, 7)


@pytest.mark.parametrize("rows, width", [(3, 7), (1, 1), (50, 2000)])
def test_indices_stay_valid(rows, width):
    torch.manual_seed(0)
    extents = {12: rows, 500: width}
    labels = torch.randint(0, 500, (12,)).index_fill(0, torch.tensor(0), -100)
    fitted = values.fitted(labels, (rows,), extents)
    assert fitted[0] == -100 and ((fitted == -100) | (fitted >= 0) & (fitted < width)).all()
    assert width <= 500 or fitted.max() > 1000
    assert values.fitted(torch.randperm(12), (rows,), extents).sort().values.tolist() == list(range(rows))
    lengths = values.fitted(torch.tensor([500, 3, 77] * 4), (rows,), extents)
    assert 1 <= lengths.min() <= lengths.max() <= width
    starts = values.fitted(torch.tensor([0, 15, 100, 500], dtype=torch.int32), (4,), extents | {4: 4})
    assert (starts[0], starts[-1], starts.dtype) == (0, width, torch.int32)
    assert (starts.diff() >= (width >= 3)).all()


VIEWS = {
    "dense": lambda rows, width: torch.empty(2, rows, width),
    "transposed": lambda rows, width: torch.empty(width, rows).T,
    "padded": lambda rows, width: torch.empty(rows, width + 5)[:, 1 : width + 1],
    "the last of three": lambda rows, width: torch.empty(rows, 3 * width).chunk(3, -1)[2],
    "of a stack": lambda rows, width: torch.empty(3, rows, width)[1],
    "every other": lambda rows, width: torch.empty(rows, 2 * width)[:, ::2],
    "broadcast": lambda rows, width: torch.empty(width).expand(rows, width),
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("rows, width", [(12, 64), (5, 7), (100, 1000)])
def test_a_layout_is_the_one_that_the_same_code_gives_at_the_new_sizes(name, rows, width):
    old, new = VIEWS[name](12, 64), VIEWS[name](rows, width)
    tensor = RecordedTensor("float32", tuple(old.shape), old.stride(), old.storage_offset(), 0, "", None)
    layout = at_sizes(tensor, {12: rows, 64: width})
    assert (layout.shape, layout.strides, layout.offset) == (new.shape, new.stride(), new.storage_offset())
