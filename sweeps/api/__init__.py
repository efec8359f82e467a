"""The Python API: `Sweep`, and the functions that load a sweep's trained weights."""
