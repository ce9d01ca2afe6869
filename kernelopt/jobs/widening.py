"""Triton's functions that take only float32, and what a float64 run calls in their place."""

ROUNDED = {"sqrt_rn": "sqrt", "div_rn": "fdiv"}  # of triton.language; libdevice's own take float64
_FAST = ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10", "pow")
APPROXIMATE = {"fast_dividef": "div_rn"} | {f"fast_{name}f": name for name in _FAST}  # of libdevice
