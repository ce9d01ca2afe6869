"""A model with library calls, reductions, scans, and kernels that write slices of one buffer."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(24, 32), nn.Linear(64, 8)

    def forward(self, x):
        y = self.first(x).relu()
        y = torch.cumsum(y.flip(1), 1).flip(1)
        y = torch.cat([y - y.mean(1, keepdim=True), y.cumsum(0)], 1)
        return self.last(y), y.amax(0)


def get_inputs():
    return [torch.randn(6, 24)]
