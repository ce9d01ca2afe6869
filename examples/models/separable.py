"""A depthwise-separable convolution block with a group norm: kernelopt optimize examples/models/separable.py"""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.pointwise = nn.Conv2d(channels, channels, 1)
        self.norm = nn.GroupNorm(8, channels)

    def forward(self, x):
        y = self.pointwise(self.depthwise(x))
        return torch.logsumexp(x + torch.tanh(self.norm(y)), dim=1)


def get_inputs():
    return [torch.randn(64, 64, 112, 112)]


def get_init_inputs():
    return [64]
