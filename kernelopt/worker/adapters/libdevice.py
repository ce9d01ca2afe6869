"""libdevice's functions, for the interpreter, on float64 tensors."""

from collections.abc import Callable

import torch

SAME_NAME = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor fmod hypot "
    "lgamma log log10 log1p log2 pow rsqrt signbit sin sinh sqrt tan tanh trunc isnan isinf"
)
FAST = "cos exp exp10 log log10 log2 pow sin tan tanh"
ROUNDED_TO_NEAREST = "add sub mul div sqrt rsqrt rcp fma"


def _half_away(x: torch.Tensor) -> torch.Tensor:
    return torch.trunc(x + torch.copysign(torch.full_like(x, 0.5), x))


_KNOWN: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in (*SAME_NAME.split(), "add", "sub", "mul", "div")},
    **{"rint": torch.round, "nearbyint": torch.round, "round": _half_away, "rcp": torch.reciprocal},
    **{"exp10": lambda x: 10.0**x, "fma": lambda x, y, z: x * y + z, "saturatef": lambda x: x.clamp(0, 1)},
    **{"llrint": lambda x: x.round().long(), "llround": lambda x: _half_away(x).long()},
    **{"float2int_rn": lambda x: x.round().int(), "float2int_rz": lambda x: x.trunc().int()},
    **{"float2int_rd": lambda x: x.floor().int(), "float2int_ru": lambda x: x.ceil().int()},
    **{"finitef": torch.isfinite, "fast_dividef": torch.div},
}
FUNCTIONS = (
    _KNOWN
    | {f"fast_{name}f": _KNOWN[name] for name in FAST.split()}
    | {f"{name}_rn": _KNOWN[name] for name in ROUNDED_TO_NEAREST.split()}
)
