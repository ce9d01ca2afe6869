"""Makes recorded calls again, with any seed and at any size."""
