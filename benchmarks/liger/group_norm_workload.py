"""Liger's group norm, forward, as in a diffusion model's U-Net: 128 images, 1,280 channels in 32 groups, 16 by 16."""

import torch
from liger_kernel.ops.group_norm import group_norm_forward


def run(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> object:
    """The groups have an axis of their own, so that the gates can vary their number and their size."""
    _, groups, channels, _ = x.shape
    return group_norm_forward(x.flatten(1, 2), groups * channels, groups, weight.flatten(), bias.flatten(), 1e-5)[0]


def get_inputs() -> list[object]:
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in [(128, 32, 40, 16 * 16), (32, 40), (32, 40)]]
