"""Liger's dynamic tanh, forward, which has its own autotune list: 16,384 tokens, hidden size 4,096."""

import torch
from liger_kernel.ops.dyt import liger_dyt_fwd


def run(x: torch.Tensor, alpha: torch.Tensor, gamma: torch.Tensor, beta: torch.Tensor) -> object:
    return liger_dyt_fwd(x, alpha, gamma, beta)


def reference(x: torch.Tensor, alpha: torch.Tensor, gamma: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
    return (torch.tanh(alpha.float() * x) * gamma + beta).to(x.dtype)


def get_inputs() -> list[object]:
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in [(16384, 4096), (1,), (4096,), (4096,)]]
