"""What the benchmark runs: each kernel, its workload, and the grid that @triton.autotune gets to compete with."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WARPS = (1, 2, 4, 8, 16, 32)
LaunchGrid = Callable[[Mapping[str, Any]], tuple[int, ...]]


@dataclass(frozen=True)
class Item:
    name: str
    group: str
    kernel: str
    space: Mapping[str, Sequence[int]]
    # Needed where the launcher computes its grid from a block size that the autotuner now chooses.
    grid: LaunchGrid | None = None
    # Useful arithmetic, for kernels whose floor is set by the tensor cores.
    flops: int = 0
    file: str | None = None  # of liger's, if it is not named as the item is

    @property
    def key(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def module(self) -> str:
        return f"liger_kernel.ops.{self.file or self.name}"

    @property
    def workload(self) -> Path | None:
        return ROOT / f"benchmarks/liger/{self.name}_workload.py" if self.group == "liger" else None

    @property
    def source(self) -> Path:
        if self.group == "kernels":
            return ROOT / f"benchmarks/kernels/{self.name}.py"
        if self.group != "liger":
            return ROOT / f"examples/{self.name}.py"
        package = importlib.util.find_spec("liger_kernel")
        if package is None or package.origin is None:
            raise RuntimeError("it needs `pip install --no-deps liger-kernel==0.8.7`")
        return Path(package.origin).parent / f"ops/{self.file or self.name}.py"


def _tiles(*axes: tuple[str, str]) -> LaunchGrid:
    return lambda meta: tuple(-(-meta[size] // meta[block]) for size, block in axes)


ITEMS = (
    # A block that must hold the whole row is not tunable, which leaves the warps.
    Item("softmax", "examples", "softmax_kernel", {"num_warps": WARPS[2:]}),
    Item("rms_norm", "examples", "rms_norm_kernel", {"num_warps": WARPS}),
    Item("layer_norm", "examples", "layer_norm_kernel", {"num_warps": WARPS[1:]}),
    Item(
        "swiglu",
        "examples",
        "swiglu_kernel",
        {"BLOCK": (512, 1024, 2048, 4096, 8192), "num_warps": (4, 8, 16)},
        _tiles(("n", "BLOCK")),
    ),
    Item(
        "cross_entropy",
        "examples",
        "cross_entropy_kernel",
        {"BLOCK": (1024, 2048, 4096, 8192, 16384), "num_warps": (4, 8, 16, 32)},
    ),
    Item(
        "column_sum",
        "examples",
        "column_sum_kernel",
        {"BLOCK_M": (64, 128, 256, 512), "BLOCK_N": (16, 32, 64), "num_warps": (4, 8, 16)},
        _tiles(("n_cols", "BLOCK_N")),
    ),
    Item(
        "transpose",
        "examples",
        "transpose_kernel",
        {"BLOCK_M": (32, 64, 128), "BLOCK_N": (32, 64, 128), "num_warps": (4, 8)},
        _tiles(("n_rows", "BLOCK_M"), ("n_cols", "BLOCK_N")),
    ),
    Item(
        "matmul",
        "examples",
        "matmul_kernel",
        {"BLOCK_M": (64, 128), "BLOCK_N": (128, 256), "BLOCK_K": (32, 64), "num_warps": (4, 8), "num_stages": (3, 4)},
        flops=2 * 8192 * 4096 * 14336,
    ),
    Item(
        "attention",
        "examples",
        "attention_kernel",
        {"BLOCK_M": (64, 128), "BLOCK_N": (32, 64, 128), "num_warps": (4, 8), "num_stages": (2, 3)},
        lambda meta: (-(-meta["seq_len"] // meta["BLOCK_M"]), meta["q_ptr"].shape[0] * meta["q_ptr"].shape[1]),
        flops=2 * 32 * 4096 * 4096 * 128,
    ),
    Item("rms_norm", "liger", "_rms_norm_forward_kernel", {"num_warps": WARPS[1:]}),
    Item("layer_norm", "liger", "_layer_norm_forward_kernel", {"num_warps": WARPS[2:]}),
    Item("swiglu", "liger", "_swiglu_forward_kernel", {"num_warps": WARPS[2:]}),
    Item("softmax", "liger", "_softmax_single_block_forward_kernel", {"num_warps": WARPS}),
    Item(
        "kl_div",
        "liger",
        "_kldiv_kernel_forward",
        {"BLOCK_SIZE": (1024, 2048, 4096, 8192, 16384), "num_warps": (4, 8, 16, 32)},
    ),
    Item("dyt", "liger", "_dyt_fwd_kernel", {"BLOCK_N": (512, 1024, 2048, 4096), "num_warps": (2, 4, 8, 16)}),
    # The same search, asked for and applied by an LSP client.
    Item("rms_norm", "editor", "rms_norm_kernel", {"num_warps": WARPS}),
)
