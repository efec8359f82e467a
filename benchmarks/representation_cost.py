"""Measure the CPU time of CovIK and MaskedFD relative to plain PPO.

The three alternate in one process, so that a change in the machine's speed affects all equally.
"""

import time

from benchmarks.processes import create_process_pool
from benchmarks.tables import print_header, print_row
from core.factored.config import FactoredConfig

BASELINE = "pixels"
METHODS = "covik", "maskedfd"
STEP_COUNTS = {"DoorKey-6x6": 307_200, "BlockedUnlockPickup": 307_200, "FourRooms": 40_960}
SEGMENT_COUNT = 20


def measure_relative_costs(task: str) -> list[float]:
    """Return the CPU time of each of METHODS divided by that of BASELINE."""
    from core.factored.train import Training

    settings = {"env": f"MiniGrid-{task}-v0", "steps": STEP_COUNTS[task]}
    trainings = {
        method: Training(FactoredConfig(method=method, **settings), seed=0)
        for method in (BASELINE, *METHODS)
    }
    cpu_seconds = dict.fromkeys(trainings, 0.0)
    for segment_index in range(SEGMENT_COUNT):
        for method, training in trainings.items():
            start_time = time.process_time()
            training.advance((segment_index + 1) / SEGMENT_COUNT)
            cpu_seconds[method] += time.process_time() - start_time
    return [cpu_seconds[method] / cpu_seconds[BASELINE] for method in METHODS]


def main() -> None:
    print_header("Task", "CovIK", "MaskedFD")
    with create_process_pool() as pool:
        costs = pool.map(measure_relative_costs, STEP_COUNTS)
        for task, ratios in zip(STEP_COUNTS, costs, strict=True):
            print_row(task, *(f"{ratio:.2f}×" for ratio in ratios))


if __name__ == "__main__":
    main()
