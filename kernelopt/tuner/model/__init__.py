"""The tuner for a compiled model: its dispatch plan, and the configs of its generated kernels."""
