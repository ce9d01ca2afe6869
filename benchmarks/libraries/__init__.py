"""Kernels of liger-kernel and fla-core, recorded from scripts that use them, and optimized as they are."""
