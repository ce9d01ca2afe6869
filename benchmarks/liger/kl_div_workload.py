"""Liger's KL divergence, forward: 2,048 tokens over a 128,256-word vocabulary."""

import torch
from liger_kernel.ops.kl_div import kldiv_forward_triton


def run(log_student: torch.Tensor, teacher: torch.Tensor) -> object:
    return kldiv_forward_triton(log_student, teacher, False, "batchmean", 1e-10)


def reference(log_student: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    return (teacher * (teacher.clamp_min(1e-10).log() - log_student)).sum() / teacher.shape[0]


def get_inputs() -> list[object]:
    return [torch.randn(2048, 128256).log_softmax(-1), torch.randn(2048, 128256).softmax(-1)]
