"""Measure the engine's CPU time per trial in a long sweep, and time the commands on its store.

Nothing is trained. Each member returns as many metrics, curves and weights as a BGWM model does.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import wraps
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import psutil

from benchmarks.tables import print_header, print_row
from benchmarks.timings import COMMANDS, time_command
from core.bgwm.config import BGWMConfig
from sweeps import Sweep
from sweeps.alpha_beta import sweep as alpha_beta
from sweeps.engine.search.suggester import ParameterSuggester
from sweeps.engine.tracking.publisher import Publisher
from sweeps.engine.trial_manager import TrialManager
from trainables import BGWM, Outcome, Trainer

METRIC_NAMES = BGWMConfig().metric_names
CURVE_LENGTHS = dict.fromkeys("abcde", 40) | {"rollout": 10}


class FakeBGWM(Trainer):
    def members_at_once(self, device):
        return BGWM().members_at_once(device)

    def train(self, members, device):
        return [self._create_outcome(*member) for member in members]

    def _create_outcome(self, config, seed):
        rng = np.random.default_rng([seed, hash(config["alpha"])])
        score = math.exp(-(np.log10([config["alpha"], config["beta"]]) ** 2).sum() / 4)
        metrics = {name: score + rng.normal(0, 0.05) for name in METRIC_NAMES}
        curves = {name: dict(enumerate(rng.random(size))) for name, size in CURVE_LENGTHS.items()}
        weights = {f"layer{index}": np.zeros(723, np.float32) for index in range(18)}
        return Outcome(metrics, curves, weights)


class ResourceUsage(NamedTuple):
    """Cumulative CPU times, and the driver's current memory."""

    driver_seconds: float  # of the main thread, without the sampler
    sampler_seconds: float
    child_seconds: float
    driver_gigabytes: float


def patch_with_timer(cls: type, method_name: str, callback: Callable[[float], None]):
    """Return a patch that passes the thread CPU time of each call of the method to `callback`."""
    method = getattr(cls, method_name)

    @wraps(method)
    def call_and_time(*args, **kwargs):
        start_time = time.thread_time()
        result = method(*args, **kwargs)
        callback(time.thread_time() - start_time)
        return result

    return mock.patch.object(cls, method_name, call_and_time)


def measure_usage(sampler_seconds: float) -> ResourceUsage:
    driver = psutil.Process()
    driver_seconds = time.thread_time() - sampler_seconds
    child_seconds = 0.0  # of the workers and Ray's processes
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            cpu_times = child.cpu_times()
            child_seconds += cpu_times.user + cpu_times.system
    gigabytes = driver.memory_info().rss / 1e9
    return ResourceUsage(driver_seconds, sampler_seconds, child_seconds, gigabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    trial_count = parser.parse_args().trials
    window_size = trial_count // 10
    sampler_durations, mlflow_durations = [], []
    usage_by_trial_count = {}
    trial_counter = count(1)

    def record_usage(_):
        finished_count = next(trial_counter)
        if finished_count == 1 or finished_count % window_size == 0:
            usage_by_trial_count[finished_count] = measure_usage(sum(sampler_durations))

    sweep = Sweep(
        name="long",
        trainable=FakeBGWM(),
        space=alpha_beta.space,
        maximize="selectivity",
        trials=trial_count,
        confirm_seeds=0,
    )
    with (
        tempfile.TemporaryDirectory() as store_directory,
        patch_with_timer(ParameterSuggester, "_sample_point", sampler_durations.append),
        patch_with_timer(Publisher, "_publish_trial", mlflow_durations.append),
        patch_with_timer(TrialManager, "record_outcomes", record_usage),
    ):
        with redirect_stdout(sys.stderr):
            sweep.run(store_directory, local=True)
        command_durations = [
            time_command(command, "long", Path(store_directory)) for command in COMMANDS
        ]

    cpu_titles = "Driver", "MLflow", "Workers and Ray", "Engine total", "Sampler"
    print_header("Trials", *cpu_titles, "Driver memory (GB)")
    for start in 0, 4 * window_size, 9 * window_size:
        end = start + window_size
        before = usage_by_trial_count[max(start, 1)]
        after = usage_by_trial_count[end]
        driver = (after.driver_seconds - before.driver_seconds) / window_size
        mlflow = np.mean(mlflow_durations[start:end])
        children = (after.child_seconds - before.child_seconds) / window_size
        sampler = (after.sampler_seconds - before.sampler_seconds) / window_size
        durations = driver, mlflow, children, driver + mlflow + children, sampler
        cells = [f"{1000 * seconds:.0f} ms" for seconds in durations]
        print_row(f"{start + 1:,} to {end:,}", *cells, f"{after.driver_gigabytes:.2f}")
    print()
    print_header("Command", *(f"`{command}`" for command in COMMANDS))
    print_row("Seconds", *(f"{seconds:.1f}" for seconds in command_durations))


if __name__ == "__main__":
    main()
