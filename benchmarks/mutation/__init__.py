"""Breaks the example kernels mechanically, and counts what the gates catch beside two plainer checks."""
