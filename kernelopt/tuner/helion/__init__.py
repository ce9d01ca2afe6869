"""The tuner for Helion kernels, whose search is Helion's own."""
