"""Calls a workload's entry."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject
from kernelopt.worker import twists
from kernelopt.worker.adapters.dispatcher import gradients, unobserved
from kernelopt.worker.programs import Programs
from kernelopt.worker.replay.calling import Replayed
from kernelopt.worker.replay.reading import replay_of
from kernelopt.worker.tensors import tensors_in


def bind_entry(programs: Programs, subject: Subject, given: dict[str, Any], device: str) -> Callable[..., Any]:
    """`given` is what Workload packs."""
    if replay := replay_of(subject, programs.files):
        return Replayed(replay.calls[given["call"]], programs, device)
    entry = programs.lookup(subject.entry_path, subject.entry)
    if subject.entry == "Model":  # KernelBench's name for the candidate of a Model
        entry = programs.lookup(subject.entry_path, "ModelNew") or entry
    if not callable(entry):
        raise KernelOptError(f"there is no {subject.entry}() to call")
    if isinstance(entry, type):
        torch.manual_seed(0)  # the same weights on both sides
        entry = entry(*given["init"])
        if given["twist"] == twists.WEIGHTS:
            twists.unsettle(entry)
    if isinstance(entry, torch.nn.Module):
        return entry.to(device).eval().requires_grad_(False)
    return entry  # type: ignore[no-any-return]


class Call:
    """One call of the entry, with the backward pass where an input asks for gradients."""

    def __init__(self, entry: Callable[..., Any], arguments: list[Any]) -> None:
        self._entry, self._arguments = entry, arguments
        self._replayed = inner if isinstance(inner := inspect.unwrap(entry), Replayed) else None
        self._sources = [tensor for tensor in tensors_in(arguments) if tensor.requires_grad]
        self._upstream: list[torch.Tensor] = []  # made once
        self._copies: list[torch.Tensor] = []

    def prepare(self) -> None:
        """Makes the copies that the next call would begin with, so that its time is the user's code's alone."""
        self._copies = [gradient.clone() for gradient in self._upstream]
        if self._replayed:
            self._replayed.prepare(*self._arguments)

    def __call__(self) -> dict[str, Any]:
        """All that a caller can see afterwards."""
        output = self._entry(*self._arguments)
        observed = {"output": output, "inputs": self._replayed.given if self._replayed else self._arguments}
        roots = [tensor for tensor in tensors_in(output) if tensor.grad_fn] if self._sources else []
        if roots:
            self._upstream = self._upstream or [upstream_gradient(root, seed) for seed, root in enumerate(roots)]
            # Copies, because some backward kernels write their result over the gradient that they are given.
            upstream, self._copies = self._copies or [gradient.clone() for gradient in self._upstream], []
            observed["gradients"] = list(gradients(roots, self._sources, upstream))
        return observed


def upstream_gradient(root: torch.Tensor, seed: int) -> torch.Tensor:
    """Small integers are the same in every float type, so the float64 run gets the same gradient.

    None is 0 or 1: a loss has a single one, which would then hide its whole backward pass, or a missing factor.
    """
    if root.is_meta:
        return torch.empty_like(root)
    with unobserved():
        generator = torch.Generator(root.device).manual_seed(seed)
        drawn = torch.randint(-4, 4, root.shape, dtype=torch.int8, device=root.device, generator=generator)
        return torch.where(drawn < 0, drawn, drawn + 2).to(root.dtype)


def observe(entry: Callable[..., Any], arguments: list[Any]) -> dict[str, Any]:
    torch.manual_seed(0)
    return Call(entry, arguments)()
