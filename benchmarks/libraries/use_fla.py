"""Uses fla-core's public functions, as a training step would."""

import torch
from fla.modules import FusedCrossEntropyLoss, RMSNorm, activations
from fla.ops.hgrn import chunk_hgrn
from torch import Tensor
from torch.nn import functional

from benchmarks.libraries.usage import Use, main, noise


def _log_decay(*shape: int) -> Tensor:
    return (functional.logsigmoid(noise(*shape)) / 16).detach().requires_grad_()


def rms_norm(small: bool) -> Use:
    rows, width = (8, 576) if small else (8192, 4096)
    layer = RMSNorm(width, eps=1e-6)
    return Use(
        lambda x, weight: torch.func.functional_call(layer, {"weight": weight}, x),
        lambda x, weight: functional.rms_norm(x, [width], weight, 1e-6),
        [noise(rows, width), noise(width)],
    )


def cross_entropy(small: bool) -> Use:
    tokens, classes = (8, 200) if small else (4096, 32000)
    labels = torch.randint(0, classes, (tokens,), device="cuda")
    return Use(FusedCrossEntropyLoss(), functional.cross_entropy, [noise(tokens, classes), labels])


def swiglu(small: bool) -> Use:
    shape = (2, 4, 96) if small else (4, 2048, 11008)
    return Use(activations.swiglu, lambda a, b: functional.silu(a) * b, [noise(*shape), noise(*shape)])


def hgrn(small: bool) -> Use:
    def plain(x: Tensor, decay: Tensor) -> Tensor:
        states = [torch.zeros_like(x[:, 0])]
        for step, kept in zip(x.unbind(1), decay.exp().unbind(1), strict=True):
            states.append(kept * states[-1] + step)
        return torch.stack(states[1:], 1)

    shape = (2, 24, 32) if small else (8, 2048, 1024)
    return Use(lambda x, decay: chunk_hgrn(x, decay)[0], plain, [noise(*shape), _log_decay(*shape)])


if __name__ == "__main__":
    main({each.__name__: each for each in (rms_norm, cross_entropy, swiglu, hgrn)})
