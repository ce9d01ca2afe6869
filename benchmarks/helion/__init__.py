"""Five Helion kernels: the default config, Helion's autotuner, and KernelOPT in the same time."""
