"""Liger's softmax, forward: attention scores of 32 heads over 2,048 tokens."""

import torch
from liger_kernel.ops.softmax import _softmax_forward


def run(x: torch.Tensor) -> object:
    return _softmax_forward(x)[0]


def reference(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, dim=-1)


def get_inputs() -> list[object]:
    return [torch.randn(32, 2048, 2048, dtype=torch.bfloat16)]
