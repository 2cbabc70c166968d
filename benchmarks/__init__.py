"""The benchmark: `python -m benchmarks.run --help`."""
