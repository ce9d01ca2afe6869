"""Liger's layer norm, forward: 8,192 tokens, hidden size 12,288."""

import torch
from liger_kernel.ops.layer_norm import layer_norm_forward


def run(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> object:
    return layer_norm_forward(x, weight, bias, 1e-5)[0]


def reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, 1e-5)


def get_inputs() -> list[object]:
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in [(8192, 12288), (12288,), (12288,)]]
