"""Checks on calls that are too large to make, from a sample of their addresses.

Where the baseline computes offsets in 64 bits, the candidate too must reach past element 2^31. And where the baseline's
work grows with a size, the candidate's must not stop at a cap on its grid or its block.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import decode
from kernelopt.jobs.records import Edit
from kernelopt.worker.adapters.sampling import Traffic
from kernelopt.worker.judge import cases, shapes
from kernelopt.worker.judge.baseline import baseline_launches, has_kernels
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.inputs import Inputs, Recipe, with_sizes
from kernelopt.worker.judge.rulings import failure, ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import map_leaves, pack

OFFSETS, CAPS = "offsets past 2^31", "caps on grids and blocks"
PAST_INT32 = 2**31 + 2**27
MANY, WIDE = 2**27, 2**15 + 1  # elements in all; and in a row, beyond which no one block would hold it
GROWTH = 1.5


@dataclass(frozen=True)
class Enlarged:
    """A call on tensors that have shapes and no memory, with a smaller one to compare it with."""

    label: str
    large: Inputs
    smaller: Inputs
    has_kernels: bool  # the baseline


def enlarged_calls(session: Session) -> list[Enlarged]:
    def find() -> Iterator[Enlarged]:
        # Helion widens its offsets for the tensors that need it.
        wide = any(each.helion or (each.binary and each.binary.wide_offsets) for each in baseline_launches(session))
        for call, inputs in enumerate(session.calls):
            for size in sorted(shapes.distinct(inputs.shapes) - cases.fixed_sizes(session)):
                is_row = any(len(shape) > 1 and shape[-1] == size for shape in inputs.shapes)
                long = _doubled(inputs, 2 * size, size, MANY, WIDE if is_row else MANY)
                pairs = {CAPS: (long, long // 2)} | (
                    {OFFSETS: (_doubled(inputs, size, size, PAST_INT32), size)} if wide else {}
                )
                for label, sizes in pairs.items():
                    large, smaller = (without_memory(session, call, {size: new}) for new in sizes)
                    with contextlib.suppress(KernelOptError):  # a condition on values has no answer here
                        if not session.domain.broken(large):
                            yield Enlarged(label, large, smaller, has_kernels(session))

    return session.once("enlarged", lambda: list(find()))


def _doubled(inputs: Inputs, new: int, size: int, elements: int, enough: int = cases.ANY) -> int:
    """Doubling keeps a size aligned."""
    holders = [shape for shape in inputs.shapes if size in shape]
    while shapes.elements(holders, {size: new}) < elements and new < enough:
        new *= 2
    return new


def without_memory(session: Session, call: int, sizes: shapes.Sizes) -> Inputs:
    given, counts = session.calls[call].packed.unpack(), dict(sizes)

    def hollow(leaf: object) -> object:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        made = torch.empty([sizes.get(size, size) for size in leaf.shape], dtype=leaf.dtype, device="meta")
        counts.setdefault(leaf.numel(), made.numel())
        return made.requires_grad_(leaf.requires_grad)

    arguments = map_leaves(hollow, given["inputs"])
    arguments = with_sizes(arguments, counts)
    return Inputs(Recipe(call, 0, sizes), pack(given | {"inputs": arguments}), hollow=True)


def check_enlarged(session: Session, runner: Runner, edit: Edit, calls: list[Enlarged]) -> set[str]:
    """Returns the labels that were covered. A launcher may keep the hollow tensors, so this is a runner's last job."""
    covered = set()
    with session.runner("interpreter") as witness:
        for call in calls:
            found, case = sample(runner, edit, call.large), Case(call.large, {}, call.label)
            if isinstance(found, Fault):
                # A fault at the workload's size too comes of the zeros that stand for the data.
                if call.label == OFFSETS and found.kind == "out of bounds":
                    controls = (sample(runner, edit, call.smaller), sample(witness, session.baseline, call.large))
                    if not any(isinstance(control, Fault) for control in controls):
                        raise ruling_on(session, case, found)
            elif call.label == OFFSETS:
                covered.add(OFFSETS)
            elif not found.follows_data:
                if why := _cap(call, found, (runner, edit), (witness, session.baseline)):
                    raise failure(case, why)
                covered.add(CAPS)
    return covered


def _cap(call: Enlarged, large: Traffic, candidate: tuple[Runner, Edit], baseline: tuple[Runner, Edit]) -> str | None:
    for verb, tensor in (("store", "output"), ("load", "input")):
        most, needed = large.most[verb], large.needed[verb]
        smaller = sample(*candidate, call.smaller) if 0 < most < needed else None
        if not isinstance(smaller, Traffic) or smaller.most[verb] < most or needed < GROWTH * smaller.needed[verb]:
            continue
        if call.has_kernels:
            more, less = (sample(*baseline, inputs) for inputs in (call.large, call.smaller))
            capped = (
                isinstance(more, Traffic) and isinstance(less, Traffic) and more.most[verb] >= GROWTH * less.most[verb]
            )
        else:
            capped = verb == "store"  # what torch reads is not seen
        if capped:
            return f"its kernels {verb} at most {most} bytes, as they do for half of that; its {tensor} has {needed}"
    return None


def sample(runner: Runner, edit: Edit, inputs: Inputs, multiprocessors: int | None = None) -> Traffic | Fault:
    try:
        given = {"layout": inputs.packed.layout, "sizes": inputs.packed.sizes, "multiprocessors": multiprocessors}
        return decode(Traffic, runner.ask("sample_addresses", edit=edit, **given))
    except Fault as fault:
        return fault
