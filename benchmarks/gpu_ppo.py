"""Measure PPO's steps per second on a GPU and on CPUs, for one trial and for eight at once.

As in a sweep, each trial runs in its own single-threaded process. Only `core` is needed.
"""

import multiprocessing
import time

from benchmarks.tables import print_header, print_row

DURATION_SECONDS = 5
TRIAL_COUNTS = 1, 8
SETTINGS = {
    "DoorKey-6x6": {},
    "BlockedUnlockPickup": {"env": "MiniGrid-BlockedUnlockPickup-v0"},
    "FourRooms": {"env": "MiniGrid-FourRooms-v0"},
    "DoorKey-6x6, `encoder=impala`": {"encoder": "impala"},
}


def measure_steps_per_second(settings: dict, seed: int, device: str, barrier) -> float:
    import torch

    from core.factored.config import FactoredConfig
    from core.factored.train import Training

    torch.set_num_threads(1)
    training = Training(FactoredConfig(method="covik", **settings), seed, device)
    (learner,) = training.learners

    def train_one_rollout():
        training.advance((learner.steps + 1) / learner.budget)

    train_one_rollout()  # The first update loads the CUDA kernels, so it is not timed.
    barrier.wait()
    start_steps = learner.steps
    start_time = time.perf_counter()
    while time.perf_counter() - start_time < DURATION_SECONDS:
        train_one_rollout()
    return (learner.steps - start_steps) / (time.perf_counter() - start_time)


def main() -> None:
    cases = [(device, trial_count) for trial_count in TRIAL_COUNTS for device in ("cpu", "cuda")]
    print_header("Task", *(f"{trial_count} on {device}" for device, trial_count in cases))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(max(TRIAL_COUNTS)) as pool:
        for label, settings in SETTINGS.items():
            total_rates = []
            for device, trial_count in cases:
                barrier = manager.Barrier(trial_count)
                jobs = [(settings, seed, device, barrier) for seed in range(trial_count)]
                total_rates.append(sum(pool.starmap(measure_steps_per_second, jobs, chunksize=1)))
            print_row(label, *(f"{rate:,.0f}" for rate in total_rates))


if __name__ == "__main__":
    main()
