"""Measure the utilisation of many worker slots under one driver that publishes to MLflow.

16 slots with trials of 1.9 s produce results at the same rate as 256 slots with trials of 30 s.
"""

import argparse
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from unittest import mock

import numpy as np
import ray
from ray import tune

from benchmarks.tables import print_header, print_row
from sweeps import Sweep
from sweeps.engine.execution.ray_session import RaySession


def train(config, seed):
    start_time = time.time()
    time.sleep(config["seconds"])
    return {"score": config["x"] * config["y"], "start_time": start_time, "end_time": time.time()}


def measure_busy_slots(slot_count: int, trial_seconds: float, trial_count: int) -> float:
    """Return the mean number of busy slots in a sweep whose trials sleep for `trial_seconds`."""
    sweep = Sweep(
        name="load",
        trainable=train,
        space={"x": tune.uniform(0, 1), "y": tune.loguniform(1e-3, 1), "seconds": trial_seconds},
        maximize="score",
        trials=trial_count,
        seeds=1,
        confirm_seeds=0,
        sampler="tpe",
    )
    with tempfile.TemporaryDirectory() as store_directory, RaySession(local=True) as session:
        with mock.patch.object(ray, "init", partial(ray.init, num_cpus=slot_count)):
            session.start()
        table = sweep.run(store_directory).table

    start_times = table["start_time"].to_numpy()
    end_times = table["end_time"].to_numpy()
    # The window excludes the workers' start-up, and ends when the last trial starts.
    window_start, window_end = np.sort(start_times)[[trial_count // 3, -1]]
    start_times = start_times.clip(window_start, window_end)
    end_times = end_times.clip(window_start, window_end)
    return (end_times - start_times).sum() / (window_end - window_start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=16)
    slot_count = parser.parse_args().slots
    print_header("Trial duration", "Trials", "Slot utilisation", "Trials per second")
    for trial_seconds, trial_count in (1.9, 600), (0.3, 1000):
        with redirect_stdout(sys.stderr):
            busy_slots = measure_busy_slots(slot_count, trial_seconds, trial_count)
        print_row(
            f"{trial_seconds} s",
            f"{trial_count:,}",
            f"{busy_slots / slot_count:.0%}",
            f"{busy_slots / trial_seconds:.1f}",
        )


if __name__ == "__main__":
    main()
