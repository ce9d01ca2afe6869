"""One spelling for each thing that a file can import."""

import builtins
import functools
import re

LANGUAGE = "triton.language"
BUILTINS = frozenset(vars(builtins))
_IN_LANGUAGE = re.compile(r"triton\.language\.(?:(?:core|standard|math|extra(?:\.cuda|\.hip)?\.libdevice)\.)?(\w+)")
_SYNONYMS = {
    "triton.runtime.jit": "triton.jit",
    "triton.runtime.jit.jit": "triton.jit",
    **{
        f"triton.runtime{module}.{name}": f"triton.{name}"
        for module in ("", ".autotuner")
        for name in ("autotune", "heuristics", "Config")
    },
    "helion.jit": "helion.kernel",
    "helion.aot_kernel": "helion.kernel",
    "helion.runtime.kernel": "helion.kernel",
}


def imported(module: str, name: str) -> str:
    """Projects that can run without Triton hand it on from a module of their own."""
    return {"triton": "triton", "tl": LANGUAGE}.get(name, f"{module}.{name}")


@functools.lru_cache(maxsize=4096)
def function_name(origin: str) -> str:
    """ "tl.exp" for triton.language.exp, triton.language.math.exp and libdevice's exp."""
    if found := _IN_LANGUAGE.fullmatch(origin):
        return f"tl.{found[1]}"
    return _SYNONYMS.get(origin, origin)
