"""KernelOPT makes GPU kernels faster, and shows that they still compute the same thing."""

__version__ = "0.1.0.dev0"
