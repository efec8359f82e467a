"""Measure the overhead of running each call in its own process, with torch already imported."""

import multiprocessing
import os
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch

import sweeps.engine.driver  # noqa: F401  (a forked template inherits the driver's imports)
from benchmarks.tables import print_header, print_row
from trainables.function import FunctionTrainer
from trainables.isolation.client import CallProcess, TimeBudget
from trainables.isolation.template import Snapshot, fork_template, restore_template
from trainables.protocol import Member

CALL_COUNT = 200


def train(config, seed):
    return {"score": torch.ones(8).sum()}


def call_through_template(address):
    with CallProcess(address, TimeBudget()) as process:
        process.call_method("train_members", [Member({}, 0)], "cpu")


def call_through_multiprocessing():
    process = multiprocessing.get_context("fork").Process(target=train, args=({}, 0))
    process.start()
    process.join()


def measure_milliseconds(call):
    start_time = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start_time)


def main():
    trainer = FunctionTrainer(train, {})
    with ExitStack() as stack:
        forked_address, _ = stack.enter_context(fork_template(trainer, 1))
        snapshot = Snapshot.from_script(trainer, 1, dict(os.environ))
        restored_address = stack.enter_context(restore_template(snapshot))
        calls = {
            "`multiprocessing` fork (baseline)": call_through_multiprocessing,
            "Template forked from the driver": partial(call_through_template, forked_address),
            "Template restored from a snapshot": partial(call_through_template, restored_address),
        }
        for call in calls.values():
            call()  # The first call waits for the template to start, so it is not timed.
        durations = [  # [repeat, method]
            [measure_milliseconds(call) for call in calls.values()] for _ in range(CALL_COUNT)
        ]
    medians, p95s = np.percentile(durations, [50, 95], axis=0)
    print_header("Method", "Median", "95th percentile", "Median relative to the baseline")
    for name, median, p95 in zip(calls, medians, p95s, strict=True):
        print_row(name, f"{median:.1f} ms", f"{p95:.1f} ms", f"{median / medians[0]:.2f}×")


if __name__ == "__main__":
    main()
