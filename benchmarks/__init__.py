"""The benchmark of docs/benchmarks.md. Run it as `python -m benchmarks`."""
