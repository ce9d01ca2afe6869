"""Where the tensors are not on a GPU, Helion is told of one, so that it writes the code that it would write there."""

import sys
from typing import Any

import torch
from helion import _compat, _hardware, runtime

FULL_SIZE = 132  # multiprocessors, from which Helion's default configs follow
REGISTERS = 65536


def stand_in(arch: int) -> None:
    card = _hardware.HardwareInfo("cuda", f"sm_{arch}", str(torch.version.cuda), f"sm{arch}")
    count = runtime.get_num_sm

    def multiprocessors(device: torch.device, *, reserved_sms: int = 0) -> Any:
        """A persistent kernel asks as it is launched, about a device that passes for CUDA's."""
        return count(device, reserved_sms=reserved_sms) if device.type == "cuda" else FULL_SIZE - reserved_sms

    answers: list[tuple[Any, Any]] = [
        (_hardware.get_hardware_info, lambda device=None: card),
        (_compat.target_device_capability, lambda device=None: divmod(arch, 10)),
        (_compat._supports_tensor_descriptor, lambda: arch >= 90),
        (_compat._supports_maxnreg, lambda: True),
        (_compat._regs_per_block, lambda: REGISTERS),
        (count, multiprocessors),
    ]
    # Helion's modules import these by name.
    spaces = [vars(module) for name, module in list(sys.modules.items()) if name.partition(".")[0] == "helion"]
    for question, answer in answers:
        name = question.__name__
        for space in (space for space in spaces if space.get(name) is question):
            space[name] = answer
