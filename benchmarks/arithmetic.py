"""Measure this machine's peak floating-point throughput."""

import math
import time

import torch

from core.cpu import use_fast_matmul

MATRIX_SIZE = 512
REPEAT_COUNT = 200


def measure_peak_flops() -> float:
    """Return the FLOPS of one core in the fastest of many large float32 matrix products."""
    torch.set_num_threads(1)
    matrix = torch.randn(1, MATRIX_SIZE, MATRIX_SIZE)
    min_seconds = math.inf
    with use_fast_matmul(matrix.device):
        for _ in range(REPEAT_COUNT):
            start_time = time.perf_counter()
            matrix @ matrix
            min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return 2 * MATRIX_SIZE**3 / min_seconds
