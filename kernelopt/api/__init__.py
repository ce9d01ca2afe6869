"""The Python API. Only what `kernelopt` itself exports is public."""
