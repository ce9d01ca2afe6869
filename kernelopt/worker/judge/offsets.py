"""Where the baseline computes offsets in 64 bits, the candidate too must reach past element 2^31."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit
from kernelopt.worker.judge import cases, shapes
from kernelopt.worker.judge.baseline import baseline_launches
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.inputs import SMALLEST_SIZE_ARGUMENT, Inputs, Recipe, resized
from kernelopt.worker.judge.rulings import ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import map_leaves, pack

LABEL = "offsets past 2^31"
ELEMENTS = 2**31 + 2**27


@dataclass(frozen=True)
class Enlarged:
    """A call on tensors that have shapes and no memory."""

    huge: Inputs
    usual: Inputs


def enlarged_calls(session: Session) -> list[Enlarged]:
    def find() -> Iterator[Enlarged]:
        for call, inputs in enumerate(session.calls):
            for size in sorted(shapes.distinct(inputs.shapes) - cases.fixed_sizes(session)):
                holders, new = [shape for shape in inputs.shapes if size in shape], size
                while shapes.elements(holders, {size: new}) < ELEMENTS:
                    new *= 2
                huge = without_memory(session, call, {size: new})
                with contextlib.suppress(KernelOptError):  # a condition on values has no answer here
                    if not session.domain.broken(huge):
                        yield Enlarged(huge, without_memory(session, call, {}))

    wide = any(launch.binary and launch.binary.wide_offsets for launch in baseline_launches(session))
    return session.once("enlarged", lambda: list(find())) if wide else []


def without_memory(session: Session, call: int, sizes: shapes.Sizes) -> Inputs:
    given, counts = session.calls[call].packed.unpack(), dict(sizes)

    def hollow(leaf: object) -> object:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        made = torch.empty([sizes.get(size, size) for size in leaf.shape], dtype=leaf.dtype, device="meta")
        counts.setdefault(leaf.numel(), made.numel())
        return made.requires_grad_(leaf.requires_grad)

    arguments = map_leaves(hollow, given["inputs"])
    arguments = resized(arguments, {old: new for old, new in counts.items() if old >= SMALLEST_SIZE_ARGUMENT})
    return Inputs(Recipe(call, 0, sizes), pack(given | {"inputs": arguments}), hollow=True)


def check_offsets(session: Session, runner: Runner, edit: Edit, calls: list[Enlarged]) -> bool:
    """Whether any call could be followed. A launcher may keep the hollow tensors, so this is a runner's last job."""
    followed = False
    for call in calls:
        fault = sample(runner, edit, call.huge)
        followed |= fault is None
        # A fault at the usual size too comes of the zeros that stand for the data.
        if fault and fault.kind == "out of bounds" and not sample(runner, edit, call.usual):
            with session.runner("interpreter") as witness:
                if not sample(witness, session.baseline, call.huge):
                    raise ruling_on(session, Case(call.huge, {}, LABEL), fault)
    return followed


def sample(runner: Runner, edit: Edit, inputs: Inputs) -> Fault | None:
    try:
        runner.ask("sample_addresses", edit=edit, layout=inputs.packed.layout, sizes=inputs.packed.sizes)
    except Fault as fault:
        return fault
    return None
