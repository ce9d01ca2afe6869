"""Moves tensors between the judge and a runner."""

from typing import Any

import torch

from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.mailbox import Mailbox, loads
from kernelopt.worker.tensors import Packed


def stage(runner: Runner, mailbox: Mailbox, inputs: Inputs) -> None:
    if runner.staged is inputs:
        return
    packed, runner.staged = inputs.packed, None
    runner.ask("expect", layout=packed.layout, sizes=packed.sizes, hollow=inputs.hollow)
    for load in loads((index, packed.sizes[index]) for index in inputs.filled):
        mailbox.put(packed.storages, load)
        runner.ask("receive", address=mailbox.address, load=load)
    runner.staged = inputs


def fetch(runner: Runner, mailbox: Mailbox, inputs: Inputs, device: str) -> dict[str, Any]:
    """The outputs, the inputs and any gradients, as the runner's last call on `inputs` left them."""
    found = runner.ask("results")
    try:
        known = list(zip(found["sizes"], found["unchanged"], strict=True))
        storages = [
            torch.empty(size, dtype=torch.uint8, device=device) if same is None else inputs.packed.storages[same]
            for size, same in known
        ]
        for load in loads((index, size) for index, (size, same) in enumerate(known) if same is None):
            runner.ask("deliver", address=mailbox.address, load=load)
            mailbox.take(storages, load)
        return dict(Packed(found["layout"], storages).unpack())
    except torch.OutOfMemoryError as error:
        raise Fault("its results do not fit beside the baseline's", "out of memory") from error
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise Fault(f"its results cannot be read ({error})") from error
