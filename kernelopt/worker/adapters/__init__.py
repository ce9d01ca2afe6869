"""Every use of a private torch, Triton or CUDA interface."""
