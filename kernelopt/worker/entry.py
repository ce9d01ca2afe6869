"""Calls a workload's entry."""

from collections.abc import Callable
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import tensors_in


def bind_entry(programs: Programs, subject: Subject, init: list[Any], device: str) -> Callable[..., Any]:
    entry = programs.lookup(subject.entry_path, subject.entry)
    if not callable(entry):
        raise KernelOptError(f"there is no {subject.entry}() to call")
    if isinstance(entry, type):
        torch.manual_seed(0)  # the same weights on both sides
        entry = entry(*init)
    if isinstance(entry, torch.nn.Module):
        return entry.to(device).eval().requires_grad_(False)
    return entry  # type: ignore[no-any-return]


def observe(entry: Callable[..., Any], arguments: list[Any]) -> dict[str, Any]:
    """All that a caller can see after a call, the backward pass included where an input asks for gradients."""
    torch.manual_seed(0)
    output = entry(*arguments)
    observed = {"output": output, "inputs": arguments}
    roots = [tensor for tensor in tensors_in(output) if tensor.grad_fn is not None]
    sources = [tensor for tensor in tensors_in(arguments) if tensor.requires_grad]
    if roots and sources:
        # Small integers are the same in every float type, so the float64 run gets the same upstream gradient.
        weights = [torch.randint(-4, 5, root.shape, device=root.device).to(root.dtype) for root in roots]
        observed["gradients"] = list(torch.autograd.grad(roots, sources, weights, allow_unused=True))
    return observed
