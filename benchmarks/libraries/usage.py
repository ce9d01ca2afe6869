"""What the two scripts share: a layer's forward and backward pass, compared with plain PyTorch."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

LARGEST_ERROR = 0.02  # by norm, of bfloat16 against float32


@dataclass(frozen=True)
class Use:
    library: Callable[..., Tensor]
    plain: Callable[..., Tensor]
    inputs: list[Tensor]


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).requires_grad_()


def _results(function: Callable[..., Tensor], inputs: list[Tensor], dtype: torch.dtype | None) -> list[Tensor]:
    copies = [
        each.detach().to(dtype if dtype and each.is_floating_point() else each.dtype, copy=True) for each in inputs
    ]
    sources = [copy.requires_grad_() for copy, each in zip(copies, inputs, strict=True) if each.requires_grad]
    output = function(*copies)
    torch.manual_seed(1)
    kept = output.detach().clone()
    gradients = torch.autograd.grad(output, sources, torch.randn(output.shape, device="cuda").to(output.dtype))
    return [each.float() for each in (kept, *gradients)]


def main(uses: Mapping[str, Callable[[bool], Use]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("layers", nargs="+", choices=list(uses))
    parser.add_argument("--small", action="store_true", help="at sizes for a quick look")
    args = parser.parse_args()
    for name in args.layers:
        torch.manual_seed(0)
        use = uses[name](args.small)
        pairs = zip(
            _results(use.library, use.inputs, None), _results(use.plain, use.inputs, torch.float32), strict=True
        )
        error = max(float((ours - plain).norm() / plain.norm()) for ours, plain in pairs)
        print(f"{name}: {error:.2e} from plain PyTorch")
        if not error < LARGEST_ERROR:
            raise SystemExit(f"{name} does not agree with plain PyTorch")
