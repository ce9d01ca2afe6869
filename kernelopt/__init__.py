"""KernelOPT makes GPU kernels faster, and shows that they still compute the same thing.

The names in `__all__` are its Python API (docs/python.md). They are imported on first use: every command starts with
this file, and it travels to workers without the rest.
"""

__version__ = "0.1.0.dev0"
__all__ = ["Finding", "Gate", "KernelOptError", "Optimization", "Verification", "check", "optimize", "verify"]

TYPE_CHECKING = False  # type checkers go by the name, and this spares importing typing
if TYPE_CHECKING:
    from kernelopt.api.functions import check, optimize, verify
    from kernelopt.api.results import Finding, Gate, Optimization, Verification
    from kernelopt.errors import KernelOptError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module("kernelopt.api.functions"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
