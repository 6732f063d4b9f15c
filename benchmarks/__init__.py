"""Benchmarks: `python -m benchmarks` for speed, `python -m benchmarks.accuracy.NAME`."""
