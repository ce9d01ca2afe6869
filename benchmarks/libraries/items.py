"""The kernels, each with the script that uses it."""

from dataclasses import dataclass

PACKAGES = {"liger": "liger_kernel", "fla": "fla"}


@dataclass(frozen=True)
class Item:
    library: str
    layer: str  # of its script
    file: str
    kernel: str

    @property
    def script(self) -> list[str]:
        return [f"benchmarks.libraries.use_{self.library}", self.layer]

    @property
    def key(self) -> str:
        return f"{self.library}/{self.kernel.strip('_')}"


ITEMS = (
    Item("liger", "rms_norm", "ops/rms_norm.py", "_rms_norm_forward_kernel"),
    Item("liger", "rms_norm", "ops/rms_norm.py", "_rms_norm_backward_kernel"),
    Item("liger", "layer_norm", "ops/layer_norm.py", "_layer_norm_forward_kernel"),
    Item("liger", "layer_norm", "ops/layer_norm.py", "_layer_norm_backward_kernel"),
    Item("liger", "group_norm", "ops/group_norm.py", "_group_norm_forward_kernel"),
    Item("liger", "group_norm", "ops/group_norm.py", "_group_norm_backward_kernel"),
    Item("liger", "cross_entropy", "ops/cross_entropy.py", "liger_cross_entropy_kernel"),
    Item("liger", "swiglu", "ops/swiglu.py", "_swiglu_backward_kernel"),
    Item("fla", "rms_norm", "modules/norm/layernorm.py", "layer_norm_bwd_kernel_row"),
    Item("fla", "cross_entropy", "modules/fused_cross_entropy/ops.py", "cross_entropy_fwd_kernel"),
    Item("fla", "cross_entropy", "modules/fused_cross_entropy/ops.py", "cross_entropy_bwd_kernel"),
    Item("fla", "swiglu", "modules/activations/ops.py", "swiglu_fwdbwd_kernel"),
    Item("fla", "hgrn", "ops/hgrn/chunk.py", "chunk_hgrn_fwd_kernel_o"),
    Item("fla", "hgrn", "ops/hgrn/chunk.py", "chunk_hgrn_bwd_kernel_h"),
)
