"""Liger's layer norm, backward, as in ViT-L or BERT-large: 65,536 tokens, hidden size 1,024."""

import torch
from liger_kernel.ops.layer_norm import layer_norm_backward


def run(*arguments: torch.Tensor) -> object:
    return layer_norm_backward(*arguments)


def get_inputs() -> list[object]:
    tokens, hidden = 65536, 1024
    gradient, x = (torch.randn(tokens, hidden, dtype=torch.bfloat16) for _ in range(2))
    weight, bias = (torch.randn(hidden, dtype=torch.bfloat16) for _ in range(2))
    mean, rstd = torch.randn(tokens, dtype=torch.bfloat16) / 32, torch.rand(tokens, dtype=torch.bfloat16) / 8 + 0.9
    return [gradient, x, weight, bias, mean, rstd]
