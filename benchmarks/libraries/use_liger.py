"""Uses liger-kernel's public functions, as a training step would."""

import torch
from liger_kernel import ops
from torch.nn import functional

from benchmarks.libraries.usage import Use, main, noise


def rms_norm(small: bool) -> Use:
    rows, width = (8, 64) if small else (8192, 4096)
    return Use(
        lambda x, weight: ops.LigerRMSNormFunction.apply(x, weight, 1e-6),
        lambda x, weight: functional.rms_norm(x, [width], weight, 1e-6),
        [noise(rows, width), noise(width)],
    )


def layer_norm(small: bool) -> Use:
    rows, width = (8, 64) if small else (16384, 1024)
    return Use(
        lambda x, weight, bias: ops.LigerLayerNormFunction.apply(x, weight, bias, 1e-6),
        lambda x, weight, bias: functional.layer_norm(x, [width], weight, bias, 1e-6),
        [noise(rows, width), noise(width), noise(width)],
    )


def group_norm(small: bool) -> Use:
    batch, channels, groups, pixels = (2, 12, 3, 32) if small else (16, 512, 32, 4096)
    return Use(
        lambda x, weight, bias: ops.LigerGroupNormFunction.apply(x, weight, bias, channels, groups, 1e-6),
        lambda x, weight, bias: functional.group_norm(x, groups, weight, bias, 1e-6),
        [noise(batch, channels, pixels), noise(channels), noise(channels)],
    )


def cross_entropy(small: bool) -> Use:
    tokens, classes = (8, 200) if small else (4096, 32000)
    labels = torch.randint(0, classes, (tokens,), device="cuda")
    labels[::7] = -100
    return Use(
        lambda logits, labels: ops.LigerCrossEntropyFunction.apply(logits, labels, None)[0],
        functional.cross_entropy,
        [noise(tokens, classes), labels],
    )


def swiglu(small: bool) -> Use:
    shape = (2, 4, 96) if small else (4, 2048, 11008)
    return Use(ops.LigerSiLUMulFunction.apply, lambda a, b: functional.silu(a) * b, [noise(*shape), noise(*shape)])


if __name__ == "__main__":
    main({each.__name__: each for each in (rms_norm, layer_norm, group_norm, cross_entropy, swiglu)})
