"""Cross-entropy loss of each token over a 50,257-word vocabulary, with an online log-sum-exp."""

import torch
import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(logits_ptr, labels_ptr, loss_ptr, stride, n_classes, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * stride
    peak = float("-inf")
    total = 0.0
    for start in range(0, n_classes, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_ptr + cols, mask=cols < n_classes, other=float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(logits, axis=0))
        shift = tl.where(new_peak == float("-inf"), 0.0, new_peak)
        total = total * tl.exp(peak - shift) + tl.sum(tl.exp(logits - shift), axis=0)
        peak = new_peak
    picked = tl.load(logits_ptr + tl.load(labels_ptr + row)).to(tl.float32)
    tl.store(loss_ptr + row, peak + tl.log(total) - picked)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    logits, labels = logits.contiguous(), labels.contiguous()
    n_rows, n_classes = logits.shape
    loss = torch.empty(n_rows, dtype=torch.float32, device=logits.device)
    block = min(4096, triton.next_power_of_2(n_classes))
    cross_entropy_kernel[(n_rows,)](logits, labels, loss, logits.stride(0), n_classes, BLOCK=block, num_warps=8)
    return loss


def reference(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")


def get_inputs() -> list[object]:
    return [torch.randn(8192, 50257, dtype=torch.bfloat16), torch.randint(0, 50257, (8192,))]
