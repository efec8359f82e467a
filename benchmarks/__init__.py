"""The measurements in docs/results/. Run each one as `python -m benchmarks.NAME`."""
