"""The judge's inputs: their sizes, and that they do not outlive their use."""

import gc
import weakref

import torch

from kernelopt.worker.judge import shapes
from kernelopt.worker.tensors import pack


def test_packed_tensors_are_freed_without_the_collector():
    gc.disable()
    try:
        storage = weakref.ref(pack({"inputs": [torch.ones(4), (torch.ones(2), 1)]}).storages[0])
        assert storage() is None
    finally:
        gc.enable()


def test_rows_shrink_although_their_labels_are_a_vector():
    assert shapes.shrunk([(8192, 50257), (8192,)], 4, 128, set()) == {8192: 4, 50257: 128}
    assert shapes.shrunk([(8192, 4096), (4096,)], 4, 128, set()) == {8192: 4, 4096: 128}
