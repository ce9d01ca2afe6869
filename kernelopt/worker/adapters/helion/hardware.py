"""Where the tensors are not on a GPU, Helion is told of one, so that it writes the code that it would write there."""

import sys
from typing import Any

import torch
from helion import _compat, _hardware, runtime
from helion._compiler.compile_environment import CompileEnvironment
from helion.autotuner.config_spec import ConfigSpec
from helion.runtime.triton import launcher
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import min_dot_size

from kernelopt.worker.adapters.absent_cuda import CUDA

FULL_SIZE = 132  # multiprocessors, from which Helion's default configs follow
REGISTERS = 65536
# Helion's functions that look at the device only to see whether it is CUDA's. Most of the others make tensors on it.
ASK_FOR_CUDA = {
    "supports_config_key",  # host_tensor_descriptors and cross_loop_pipeline
    "valid_block_size",  # a descriptor's block has at most 256 elements a side
    "descriptor_extent_cap",
    "register_tensor_descriptor_layout_guard",  # a tensor that is not aligned gets code of its own
    "_selects_tma_access",  # fences between a descriptor's accesses and others
    "lower_to_device_ir",  # loops that depend on one another
    "_supports_warp_specialize",
}


def _device(owner: Any) -> Any:
    return CUDA if sys._getframe(1).f_code.co_name in ASK_FOR_CUDA else vars(owner)["device"]


def _set_device(owner: Any, device: Any) -> None:
    vars(owner)["device"] = device


def _fresh_state(kernel: Any, like: torch.Tensor, namespace: Any, slot: int, size: int, dtype: torch.dtype) -> Any:
    return like.new_zeros(size, dtype=dtype)


def stand_in(arch: int) -> None:
    card = _hardware.HardwareInfo("cuda", f"sm_{arch}", str(torch.version.cuda), f"sm{arch}")
    count = runtime.get_num_sm

    def multiprocessors(device: torch.device, *, reserved_sms: int = 0) -> Any:
        """A persistent kernel asks as it is launched, about a device that passes for CUDA's."""
        return count(device, reserved_sms=reserved_sms) if device.type == "cuda" else FULL_SIZE - reserved_sms

    def smallest_dot(device: torch.device, *dtypes: torch.dtype) -> Any:
        """Helion pads a product's operands up to it."""
        return min_dot_size(GPUTarget("cuda", arch, 32))(*map(_compat.torch_dtype_to_tl, dtypes))

    CompileEnvironment.device = ConfigSpec.device = property(_device, _set_device)
    answers: list[tuple[Any, Any]] = [
        (_hardware.get_hardware_info, lambda device=None: card),
        (_compat.target_device_capability, lambda device=None: divmod(arch, 10)),
        (_compat._supports_tensor_descriptor, lambda: arch >= 90),
        (_compat._supports_maxnreg, lambda: True),
        (_compat._regs_per_block, lambda: REGISTERS),
        (_compat._min_dot_size, smallest_dot),
        (_compat.num_compute_units, lambda: FULL_SIZE),
        (count, multiprocessors),
        (launcher._get_persistent_state, _fresh_state),
    ]
    # Helion's modules import these by name.
    spaces = [vars(module) for name, module in list(sys.modules.items()) if name.partition(".")[0] == "helion"]
    for question, answer in answers:
        name = question.__name__
        for space in (space for space in spaces if space.get(name) is question):
            space[name] = answer
