"""How a question reaches a model: an endpoint, or batch files. It knows nothing of kernels."""
