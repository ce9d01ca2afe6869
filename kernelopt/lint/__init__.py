"""Finds mistakes in Triton and Helion kernels from their text. Runs nothing."""
