"""Liger's SwiGLU, forward: 8,192 tokens, feed-forward width 18,944."""

import torch
from liger_kernel.ops.swiglu import swiglu_forward


def run(gate: torch.Tensor, up: torch.Tensor) -> object:
    return swiglu_forward(gate, up)[2]


def reference(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.silu(gate) * up


def get_inputs() -> list[object]:
    return [torch.randn(8192, 18944, dtype=torch.bfloat16) for _ in range(2)]
